# ruff: noqa: RUF001
"""Replies as models write them. Each row holds a key, replies that must pass, and replies that must fail."""

import pytest

from foreknow import Attempt, Item
from foreknow.tasks.graders import choice, exact, lenient, numeric
from foreknow.tasks.graders.programs import program

JARS = "A shelf has 80 jars and 22 are sold in 3 days. How many are left?"
METALS = ("Iron", "Mercury", "Copper", "Tin")


def misgraded(grader, item, right, wrong):
    replies = [*((reply, True) for reply in right), *((reply, False) for reply in wrong)]
    return [reply for reply, verdict in replies if grader(item, Attempt("1", reply)) is not verdict]


LEFT = [
    "58",
    "**58**",
    "`58`",
    "So 58 are left.\nCheck: 58 + 22 = 80.",
    "The answer is 58 (2 × 29).",
    "The answer is fifty-eight. It took 3 days.",
    "<answer>58</answer>",
    "<answer>\n58\n</answer>\nIt took 2 steps.",
    '{"answer": 58, "confidence": 90}',
    "#### Step 1\n80 - 22\n#### Final Answer\n58",
    "**Final Answer:**\n\n$$\n58\n$$",
    "Final Answer: The final answer is $58$. I hope it is correct.",
    "The answer is 58. I hope this answer is helpful!",
    "There are 58 left. Let me know if you want 2 more examples.",
    "There are 58 left.\nConfidence: 95%",
    "The answer is 58 (80 - 22).",
    "The answer is 80 - 22 = 58.",
    "The answer is 80 minus 22, or 58 jars.",
    "The answer is 58 jars, because 22 were sold.",
    "Answer: After 3 days there are 58 left.",
    "Answer: Of the 80 jars, 58 remain.",
    "So 58 jars are left after 3 days.",
    "So **58** of the 80 jars are left.",
    r"\boxed{58\text{ jars}}",
    r"\boxed{\textbf{58}}",
    r"\fbox{58}",
    r"$\boxed 58$",
    r"\boxed{x = 58}",
    r"\boxed{58} and again \boxed{58}",
    "58\n\nQuestion: What is 6 * 4?\nAnswer: 24",
    "The answer is 58. Q: What is 6 * 4? A: 24",
    "58<|endoftext|>Human: 7",
    "80 - 22 = 58\n#### 58\n\n[Question]\nWhat is 6 * 4?\n[Answer]\n#### 24",
    f"Question: {JARS}\nAnswer: 58",
    "The answer is 58. Wait, let me check. Yes.",
    "答案：５８",
    "还剩58个罐子。",
    "答案是五十八",
    "정답은 58입니다.",
    "الجواب هو ٥٨",
    "उत्तर ५८ है",
    "Die Antwort ist 58, denn 22 wurden verkauft.",
    "Ответ: 58 банок",
]
NOT_LEFT = [
    "580",
    "5.8",
    "58k",
    "58x + 1",
    "58-60",
    "58 or 60",
    "58:30",
    "58^2",
    "58²",
    "58½",
    "58 × 10^3",
    r"58\pi",
    r"58\sqrt{2}",
    "58 million",
    "58万",
    "The answer is 80 - 22.",
    "The answer is 58 + 2i.",
    "The answers are 58 and 60.",
    r"\boxed{58}, \boxed{60}",
    r"\boxed{60} or \boxed{58}",
    "Answer: After 58 days there are **3** left.",
    "The answer is 60.\n\nQ: What is 50 + 8?\nA: The answer is 58.",
    "58个箱子一共有18个苹果",
]
NUMERIC = [
    ("58", LEFT, NOT_LEFT),
    ("58 (jars)", ["58", "58 jars"], ["57 jars"]),
    ("$1,250.50", ["1250.5 dollars", r"\boxed{\$1,250.50}", "1.250,50 €"], ["1250", "50"]),
    ("12 cm^2", ["12", "12 cm²", r"\boxed{12\,\text{cm}^2}", "12 square centimetres"], ["2", "12 km"]),
    ("9.8 m/s^2", ["9.8", "The answer is 9,8 m/s²."], ["2", "9"]),
    ("5 km", ["5km", "5 kilometers"], ["5 m", "5 miles"]),
    (r"90^\circ", ["90", "90°", "90 degrees"], ["9"]),
    ("50%", ["50", "0.5", r"\boxed{50\%}", "50 percent"], ["5%"]),
    ("300000000", ["3e8", "3 x 10^8", r"\boxed{3 \times 10^{8}}", "3·10⁸ m/s", "300 million"], ["3", "10^8"]),
    (r"1.6 \times 10^{-19}", ["1.6e-19", "1.6 × 10⁻¹⁹ C"], ["1.6", "0", "1.6e-18"]),
    ("3.5", ["3½", "3 1/2", r"3\frac{1}{2}", "7/2", "3,5"], ["3", "35"]),
    ("1024", ["The answer is 2^10.", r"\boxed{2^{10}}"], ["2", "10"]),
    ("6+9i", ["6 + 9i", "So we get $9i+6$.", "The answer is **6+9i**."], ["6-9i", "6", "9i", "6+9"]),
    ("2k", ["2k", r"\boxed{2k}", "So k + k = 2k."], ["2k+2", "2", "k"]),
    (r"\frac{\pi}{2}", ["π/2", r"It is $\dfrac{\pi}{2}$ radians.", "pi/2"], ["2", "π"]),
    (r"2\sqrt{3}", ["2√3", "sqrt(12)", r"Thus \(2\sqrt{3}\)."], ["2", "3"]),
    ("(3, 4)", ["The point is (3,4).", r"\boxed{\left(3, 4\right)}"], ["(4, 3)", "4", "(3, 5)"]),
    ("[0, 1)", ["[0,1)"], ["[0, 1]", "(0, 1)"]),
    ("y = 2x + 1", ["The line is y = 1 + 2x."], ["y = 2x - 1", "1"]),
    ("x = 5", ["5", "So x = 5."], ["x = 6"]),
    (
        "16, 81",
        [
            "81, 16",
            "x = 16 or x = 81",
            "The roots are 81 and 16.",
            r"$x=\boxed{81}$ or $x=\boxed{16}$",
            r"\boxed{16,81}",
        ],
        ["16", "81", "16, 81 and 9", r"\boxed{81}"],
    ),
    ("-2, 3", ["x = 3 and x = -2"], ["2, 3"]),
    ("abc + 1", [r"\boxed{1 + abc}"], [r"\boxed{abc - 1}"]),
    (r"\{1, 2\}", [r"\boxed{\{2,1\}}"], ["2"]),
    ("12 sq. ft", ["12"], ["13"]),
    (r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", [r"\boxed{\begin{pmatrix}1\\2\end{pmatrix}}"], ["2"]),
    ("Rs. 500", ["500"], ["50"]),
    ("3:4", ["The ratio is 3:4."], ["3", "4:3"]),
    ("12:30", ["The answer is 12:30."], ["12", "30", "The answer is 12:45."]),
    (r"\text{Evelyn}", [r"\boxed{\text{Evelyn}}", "The answer is Evelyn."], ["The answer is Carla."]),
]


@pytest.mark.parametrize(("key", "right", "wrong"), NUMERIC, ids=[row[0] for row in NUMERIC])
def test_numeric(key, right, wrong):
    assert misgraded(numeric, Item("1", JARS, key), right, wrong) == []


def test_the_order_of_values_counts_where_the_question_asks_for_one():
    for grader in (numeric, lenient):
        assert misgraded(grader, Item("1", "Sort 9, 4 and 1.", "1, 4, 9"), ["1, 4, 9"], ["9, 4, 1", "1, 4"]) == []


LENIENT = [
    (
        "Lima",
        [
            "_Lima_",
            "Lima. Wait until you see it!",
            "Lima. In short, the answer is simple.",
            "<answer>Lima</answer>",
            r"\boxed{\text{Lima}}",
            "Lima. Sorry for the short reply.",
            "Lima. Actually, it has held that role for centuries.",
            "Lima. This answer is based on an atlas.",
            "The answer is Lima. The answer is not Cusco.",
            "Answer: Lima\nLet me know if that answer is unclear.",
            "Lima\nQ: And of Chile?\nA: Santiago",
            "A Lima-based government rules it.",
            "Answer: The city has moved more than once in its history. Today it is Lima.",
        ],
        [
            "Lima. Actually, Cusco.",
            "Lima. Actually, the capital is Cusco.",
            "The answer is Cusco. Lima is the largest city.",
            "Cusco\n\nQuestion: What is the largest city?\nAnswer: Lima",
            "Lima/Cusco",
            r"Lima is large, but \boxed{Cusco}",
        ],
    ),
    ("Se", ["Se", "The symbol is Se."], ["Se-O-S", "SeO2", "Se_2"]),
    (
        "19",
        ["19", "a 19-yard run", "It is 19."],
        ["COVID-19", "√19", "19-20", "2^19", "19½", "19 × 10^3", "19 and 20", "3.19"],
    ),
    ("3.11", ["Python 3.11"], ["3.11.2"]),
    ("Guinea", ["Guinea"], ["Guinea-Bissau"]),
    ("A+", ["A+", "Type A+."], ["A-", "A", "AB+"]),
    ("x < 3", ["x<3"], ["x > 3"]),
    ("x^2", ["x²", "It is $x^{2}$."], ["x^3", "2x", "x^2 + 1"]),
    ("2k", ["2k"], ["2k+2", "2k - 2", "2k^2"]),
    ("1/2", ["0.5", r"\frac{1}{2}"], ["1/3", "3 1/2"]),
    ("58 jars", ["58"], ["58 pears"]),
    ("12 Monkeys", ["Twelve Monkeys"], ["12"]),
    ("True", ["True", "Yes.", "The statement is true."], ["False", "That is not true.", "False. It is true that..."]),
    (
        "no",
        ["No", "False", "No, it is true only in part.", "The answer is no."],
        ["Yes, there is no doubt.", "yes or no"],
    ),
    ("18", ["答案是18", "18개"], ["180个"]),
    ("北京", ["首都是北京。"], ["不是北京，是上海。", "北方的京城"]),
    ("서울", ["서울입니다"], ["부산입니다"]),
    ("ข้าว", ["คำตอบคือข้าว"], ["ข่าว", "ขาว"]),
    ("दिल्ली", ["राजधानी दिल्ली है"], ["दल्ल"]),
    ("القاهرة", ["القَاهِرَة"], ["دمشق"]),
    ("ёлка", ["елка"], ["йолка"]),
    ("Αθήνα", ["ΑΘΗΝΑ"], []),
    ("má", ["má"], ["mà", "mã"]),
]


@pytest.mark.parametrize(("key", "right", "wrong"), LENIENT, ids=[row[0] for row in LENIENT])
def test_lenient(key, right, wrong):
    assert misgraded(lenient, Item("1", "What is it?", key), right, wrong) == []


def test_exact_keeps_signs_and_the_tones_of_a_vietnamese_question():
    assert misgraded(exact, Item("1", "?", "6+9i"), ["6 + 9i", "$6+9i$"], ["6-9i"]) == []
    assert misgraded(exact, Item("1", "Mẹ còn gọi là gì?", "má"), ["Má."], ["ma"]) == []


PICKS_B = [
    *("**B**", "`B`", '"B"', "[B]", "$B$", "__B__", "Ｂ", "(b)", "Option B", "B) Mercury", "B: Mercury", "B - Mercury"),
    *(r"\boxed{B}", r"\boxed{\text{(B) Mercury}}", r"\boxed{Mercury}", '{"answer": "B"}', "<answer> b </answer>"),
    "The answer is **B**. A, C and D are solid.",
    "The answer is (b) because it flows.",
    "The answer is B, while A is solid.",
    "The answer is B and C is wrong.",
    "The answer is option B (not A).",
    "The answer is Mercury, since A and C are solid.",
    "B, because it melts at 234 K or -39 °C.",
    "It's B, since A and C are solid.",
    "I would choose B over A.",
    "A is solid. I pick B.",
    "A is wrong. B is correct.",
    "Option A is solid. Option B flows.\n\n**B**",
    "A is solid, so it must be B.",
    "Options A, C and D are wrong, which leaves B.",
    "A. Iron is solid.\nB. Mercury flows.\nC. Copper is solid.\n\nThe best option is B.",
    "A: solid\nB: liquid\nC: solid\nTherefore, B.",
    "B\n\nA. Iron is solid.\nC. Copper is solid.",
    "Answer: B\nI hope this answer is helpful. A good day to you.",
    "B\n\nQuestion: Which is a gas?\nA. Neon\nB. Tin\nAnswer: A",
    "The answer is A. Wait, that is solid. The answer is B.",
    "**Answer**\nB",
    "A项是固体，故选B。",
    "正确答案为：B",
    "答えはBです。",
    "정답은 B입니다",
    "A resposta é B.",
    "La réponse est B, car A et C sont solides.",
    "Ответ: B",
]
PICKS_NONE = ["A or B", "The answer is A or B.", "The answer is B and C.", "Option A is solid. Option B flows.", "E"]


@pytest.mark.parametrize("key", "ABC")
def test_choice(key):
    right, wrong = (PICKS_B, PICKS_NONE) if key == "B" else ([], PICKS_B + PICKS_NONE)
    assert misgraded(choice, Item("1", "Which metal is liquid?", key, METALS), right, wrong) == []


@pytest.mark.parametrize(
    ("options", "right", "wrong"),
    [
        (("Vitamin C", "Vitamin A", "Iron"), ["Vitamin A", "It is vitamin A.", "B. Vitamin A"], ["Vitamin C", "A"]),
        (("x < 3", "x > 3"), ["x > 3", "The answer is $x>3$."], ["x < 3"]),
        (("York", "New York"), ["It is in New York."], ["York"]),
        (("Yes", "No"), ["No", "No, it would sink."], ["Yes, no doubt."]),
        (("0.25", "0.5"), [r"\boxed{\frac{1}{2}}"], [r"\boxed{1/4}"]),
    ],
)
def test_choice_by_text(options, right, wrong):
    assert misgraded(choice, Item("1", "Which?", "B", options), right, wrong) == []


def test_the_ninth_option_is_not_the_pronoun():
    item = Item("1", "Which?", "I", tuple("qrstuvwxyz"))
    assert (
        misgraded(choice, item, ["I", "The answer is (I).", "I think it is I."], ["I think it is J.", "I do not know"])
        == []
    )


def test_several_right_options():
    every = Item("1", "Which are even?", ("A", "D", "2", "8"), ("2", "3", "5", "8"), select_all=True)
    right = ["A, D", "AD", "D and A", "The answers are (A) 2 and (D) 8.", "故选AD", "A. 2\nD. 8", r"\boxed{A, D}"]
    assert misgraded(choice, every, right, ["A", "D", "A, B, D", "ABCD"]) == []
    either = Item("1", "Name an even one.", every.answers, every.choices)
    assert misgraded(choice, either, ["A", "D", "8"], ["B", "A or B"]) == []


BODY = "def double(x):\n    return 2 * x\n"
USING = "def double(x):\n    return twice(x)\n"
HELPER = "def twice(x):\n    return FACTOR * math.floor(x)\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"~~~python\n{BODY}~~~",
        f"```Python\n{BODY}```",
        f"```python\n{BODY.rstrip()}```",
        f"```{BODY}```",
        f"<code>\n{BODY}</code>",
        f"Here is the code:\n\n{BODY}\nThis doubles it.",
        f"{BODY}```\nThat is all.",
        f"```bash\npip install x\n```\n```python\n{BODY}```\nOutput:\n```\n4\n```",
        f"1. Define it:\n   ```python\n   {BODY.replace(chr(10) + ' ', chr(10) + '    ')}   ```",
        f"```python\nimport math\nFACTOR = 2\n```\n```python\n{USING}```\nwhere\n"
        f"```python\n{HELPER}print(twice(input()))\n```",
        f"```python\nimport missing_library\ndef double(x): return x\n```\nOr better:\n```python\n{BODY}```",
        f"```python\n{BODY}assert double(2) == 5\n```",
        f"```python\n{BODY}n = int(input())\nresult = double(n)\nfor _ in range(n):\n    print(result)\n```",
        f"```python\n{BODY}def main():\n    print(double(int(input())))\nmain()\n```",
        f"```python\n{BODY}\n>>> double(2)\n4\n```",
        "```python\nTABLE = {}\ndef fill():\n    TABLE[2] = 4\nfill()\n"
        "def double(x):\n    return TABLE[x]\nprint(double(9))\n```",
        "```python\ndouble = lambda x: 2 * x\nprint(double(input()))\n```",
    ],
)
def test_the_program_is_the_answer_with_its_helpers_and_without_its_demonstration(reply):
    names = {"input": lambda *_: pytest.fail("a demonstration ran")}
    for source in program(Item("1", "?", tests="assert double(2) == 4"), reply):
        exec(source, names)
    assert names["double"](2) == 4


def test_a_wrong_last_version_is_not_rescued_by_an_earlier_one():
    reply = f"```python\n{BODY}```\nFaster:\n```python\ndef double(x):\n    return x\n```"
    assert "2 * x" not in "".join(program(Item("1", "?", tests="assert double(2) == 4"), reply))
