"""The `numeric` evaluator."""

import pytest

from support.checks import failure, verdict

NUMERIC = {"type": "numeric"}


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("3 + 4 = 7, so she has 18.", 18),
        (18.0, 18),
        ("It costs $1,234,567.50!", 1234567.5),
        ("Rs. 12,34,567", 1234567),
        ("1.200,50 €", 1200.5),
        ("CHF 1'200", 1200),
        ("1\u202f200", 1200),
        ("12 000", 12000),
        ("USD500", 500),
        ("-$5", -5),
        ("$-5", -5),
        ("x=\u22125", -5),
        ("答案是-\uff15。", -5),
        ("+5", 5),
        ("-.5", -0.5),
        ("Wait...5", 5),
        ("5-10", 10),
        ("$5\u2013$10", 10),
        ("5%-10%", 10),
        ("7 - 3", 3),
        ("- 3", 3),
        ("2026-03-04", 4),
        ("03/04/2026", 2026),
        ("1,2,3", 3),
        ("60 %", 60),
        ("1.5e-3", 0.0015),
        ("6.02 \u00d7 10\u00b2\u00b3", 6.02e23),
        (r"3 \times 10^{-2}", 0.03),
        ("2^10", 1024),
        ("25 m^2 of CO2, or H\u2082O, in cm\u00b2 for x_1 or x^{-2}", 25),
        ("3/4", 0.75),
        ("-1 1/2 cups", -1.5),
        ("1\u00bd", 1.5),
        ("-\u00bd", -0.5),
        (r"\boxed{1{,}200}", 1200),
        (r"$\boxed{\$1,\!200}$", 1200),
        (r"\boxed{-\dfrac{3}{4}}", -0.75),
        (r"2\frac12", 2.5),
        (r"x \approx5\text{ cm}", 5),
        ("**18**", 18),
        ("about 5 million people", 5_000_000),
        ("-$1.2 Billion.", -1_200_000_000),
        (r"\boxed{2.5}\text{ million}", 2_500_000),
        ("**3** hundred thousand", 300_000),
        ("1/2 million", 500_000),
        ("5万人", 50_000),
        ("£4bn", 4 * 10**9),
        ("$5m", 5_000_000),
        ("40k", 40_000),
        *((text, 5) for text in ("5m", "5km", "5MB", "5 K", "5 millionaires", "7 minus 5")),
        *((text, -5) for text in ("It is minus 5", "Negative 5", "x = - 5")),
        ("1,5", 1.5),
        ("1 200", 1200),
        ("<think>17?</think>18", 18),
        (str(2**64 + 1), 2**64 + 1),
    ],
)
def test_the_last_number_is_read_exactly(output, number):
    assert verdict(NUMERIC, output, number) is True
    assert verdict(NUMERIC, output, -number) is False
    assert verdict(NUMERIC, output, number * 10) is False


@pytest.mark.parametrize(
    ("options", "output", "expected", "wanted"),
    [
        ({}, "18 or 19", 18, False),
        ({}, "none", 0, False),
        ({}, None, 0, False),
        ({}, True, 1, False),
        ({}, "1/0", 0, False),
        ({}, r"\sqrt{2}", 2, False),
        ({}, r"2\pi", 2, False),
        ({}, r"\frac{x}{2}", 2, False),
        ({}, "1.2.3", 3, False),
        ({}, "1e999999999999", 1, False),
        ({}, "9^999999999", 9, False),
        pytest.param({}, "9" * 100_000, 9, False, id="many digits"),
        ({}, str(2**64), 2**64 + 1, False),
        ({}, "1,5", 5, "missing: number_ambiguous"),
        ({}, "1 200", 200, "missing: number_ambiguous"),
        ({}, "1,5", 7, False),
        ({}, "300K", 300, "missing: number_ambiguous"),
        ({}, "5 million", 5, False),
        ({}, "$5M", 5, False),
        ({}, "5000000", "5 million", True),
        pytest.param({}, "5" + " million" * 100_000, 5, False, id="many scales"),
        ({}, "5 hours 20 minutes", "3 hours 20 minutes", "refused"),
        ({}, "9 May 2026", "4 March 2026", "refused"),
        ({}, {"answer": 17, "confidence": 18}, 18, "missing: output_not_text"),
        ({"parse": "json"}, "[18]", 18, False),
        ({"tolerance": 0.1}, "1.1", 1, True),
        ({"tolerance": 0.1}, "0.8999999999999999999", 1, False),
        ({"relative_tolerance": 0.01}, "-101", -100, True),
        ({"relative_tolerance": 0.01}, "0.001", 0, False),
        ({"relative_tolerance": 0.01, "tolerance": 0.5}, "0.5", 0, True),
        ({"percent": "fraction"}, "60%", 60, False),
        ({"percent": "fraction"}, "0.6", "60%", True),
        ({"extract": r"A: (.*)"}, "A: $18\nThat took 2 steps.", 18, True),
        ({"value": 18}, "18", None, True),
        ({}, "18", "9 * 2 = <<9*2=18>>18\n#### 18", True),
        ({}, "1200", "1,200", True),
        ({}, "18", "eighteen", "refused"),
        ({}, "4", "2026-03-04", "refused"),
        ({}, "2026", "03/04/2026", "refused"),
        ({}, "5", "1,5", "refused"),
        ({}, "1", True, "refused"),
        ({}, "1", [1], "refused"),
        ({}, "1", " ", "excluded: no_expected"),
        ({"expected_field": "a"}, "1", {"a": None}, "excluded: no_expected"),
    ],
)
def test_verdicts(options, output, expected, wanted):
    assert verdict(NUMERIC | options, output, expected) == wanted


def test_a_failure_names_the_number_that_was_read():
    found = failure(NUMERIC | {"tolerance": 0.5}, "It is 18, after 2 steps.", 18)
    assert found.explanation == "expected 18 within 0.5, but the last number in the output is 2"
