import tiny

import foreknow
from foreknow import Item

BARE = {"instruction": "", "examples": []}


def test_the_frontier_preset_routes_between_two_models(cli, tmp_path, tiny_folder):
    large = tiny.save(tmp_path / "large", hidden_size=96, seed=1)
    items, graded = [Item(str(n), f"Riddle {n}" + "!" * 9 * (n % 2), "x") for n in range(60)], []

    def grader(item, attempt):
        """The small model is graded first, and solves the odd items. The large one solves them all but every tenth."""
        graded.append(item)
        return "!" in item.question if len(graded) <= 60 else int(item.id) % 10 != 9

    prompts = dict.fromkeys(("short", "confidence", "contract"), BARE)
    run = foreknow.run(
        "frontier",
        out=tmp_path / "run",
        model=tiny_folder,
        frontier={"large": large},
        task=items,
        grader=grader,
        prompts=prompts,
    )
    results = run.results()
    rows = {row["policy"]: row for row in results["routing"]["policies"]}
    assert results["oracle"]["naive"] == 1 and results["best_single"]["quality"] == 0.9
    assert (
        0 < rows["router: probe"]["own_cost"] < rows["cascade: probe"]["own_cost"]
        and rows["router: text"]["own_cost"] == 0
    )
    assert 0.3 < rows["router: probe"]["share"] < rows["router: text"]["share"] <= 1 + 1e-9
    assert rows["router: dearest items first"]["own_cost"] == 0 and results["routing"]["verdict"] != "yes"
    assert "Can a probe route?" in cli("frontier", run.path / "small", run.path / "large")[1]
    assert "every run" in cli("frontier", run.path / "small", run.path / "large", "--cost", f"{large}=1")[2]
