from foreknow import Item, read_items


def test_duplicate_questions_join_their_groups():
    given = [("Why?", "a"), ("Other", "b"), ("why", "b"), ("Alone", None), ("Other", None)]
    items = read_items([Item(str(i), question, ("x",), group=group) for i, (question, group) in enumerate(given)])
    assert [item.group for item in items] == ["a", "a", "a", "item 3", "a"]


def test_the_built_in_task_is_seeded_and_its_sums_are_right():
    items = read_items("mixed")
    assert items == read_items("mixed") != read_items("mixed", seed=1)
    assert len({item.question for item in items}) == 400
    sums = [item for item in items if item.topic in ("addition", "multiplication")]
    assert len(sums) == 100 and all(item.answers == (str(eval(item.question[8:-1])),) for item in sums)
    sample = read_items("mixed", limit=80)
    assert len(sample) == 80 and len({item.topic for item in sample}) == 8
