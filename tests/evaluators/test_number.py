"""The number check reads a number whole, or not at all."""

import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steelyard.core.values import Case, Output
from steelyard.evaluators.number import Number

# Each line is a number, and ways to write it.
WHOLE = r"""
7 | \boxed{7} | $\boxed{7}$ | \(7\) | \[ 7 \]
7 | $$7$$ | \boxed{\textbf{7}} | \text{Answer: }\boxed{7}
7 | **7** | **Answer:** 7 | *7* | `7` | It is 7! | - 7
7 | > 7 | Answer - 7 | x = 7 | x \approx 7 | +7
7 | 7\% | \$7 | 7^\circ | 7^{\circ}C | 7 \text{ cm}
7 | 7\,\mathrm{m} | 7\text{m} | 7\,\Omega | 7 \mu m
7 | 7 m^2 | 7\text{ cm}^{3} | 7 m/s^2 | 7 m² | 7m | 7kg
7 | 7th | $7/h | 7/day | a 7-day trip | 7 km/h
7 | <answer>7</answer> | {"answer":7} | {"a": "is\n7\nso"} | x_{1} = 7
7 | x_1 = 7 | (B) 7 | 7 - a prime
7 | ７ | ٧ | ۷ | ७ | ๗ | 答案是7。
7 | 7千克 | 百分之7 | 7個です | 답은 7입니다 | 7 times | 7 (a prime)
7 | 7 millimetres | 7 miles | => 7 | \begin{align*} x &= 7 \end{align*}
7 | 7 pies | 7 logs | 7 dozen eggs | 7TB | a prime—7 | a prime — 7 | 答案——7
7 | **Answer**—7 | (B)—7 | "Seven"—7
-7 | \boxed{-7} | -\boxed{7} | \boxed{- 7} | x = - 7 | −7 | －７
-7 | -\$7 | $-7$ | **-7** | -**7** | -(7)
7 | <b>7</b> | 7 m<sup>2</sup>
-7 | 负的7 | ➖7 | -USD 7 | \text{-}7 | -`7`
-7 | 负7 | 答案是负 7 | 零下7度 | マイナス7 | minus 7
-7 | Negative 7 | минус 7 | is -7 | -€ 7
1234567 | 1,234,567 | 1{,}234{,}567 | 1,\!234,\!567 | 1\,234\,567
1234567 | 1 234 567 | 1'234'567 | 1’234’567
1234567 | 12,34,567 | 1.234.567 | １，２３４，５６７ | ١٬٢٣٤٬٥٦٧
1234567 | 1_234_567 | 1~234~567\% | 1.234567e6
1234.5 | 1,234.50 | 1.234,5 | 1 234,5 | ١٢٣٤٫٥
1234.5 | １２３４．５ | 1.2345 \times 10^{3} | 1.2345×10³
0.003 | 3 \times 10^{-3} | 3 x 10^-3 | 3·10⁻³ | .003 | 3E-3
"""
PARTS = r"""
\sqrt{3} | \sqrt3 | \sqrt[3]{x} | √3 | sqrt(3)
2\sqrt{3} | 2√3 | the square root of 3 | 根号3
2\pi | 2 \pi | 2π | 2 pi | 2$\pi$ | \pi/2 | \frac{\pi}{2} | \frac{3}{x} | \boxed{2}\pi | 2\,\pi
\frac{2}{3} | \dfrac{2}{3} | \frac23 | \frac 2 3 | {2 \over 3} | 2/3
2 / 3 | 2⁄3 | 2 over 3 | 3分之2
2\frac{1}{3} | 2 1/3 | 2½ | 2 ½ | 2 and a half | 2个半
\binom{3}{2} | 2:3 | 2 : 3 | 三分之2 | 2 thirds
2^{3} | 2^3 | 2**3 | 2³ | x^2 | e^{2} | 2^x
10^{-3} | (2)^n | 3 squared | 2 to the power of 3 | 2的3次方
2+3 | 2 + 3 | 2-3 | 2 - 3 | 2–3 | 2*3 | 2 * 3
2 × 3 | 2x3 | 2 x 3 | 2 \cdot 3 | 2 \times 3 | 2 ÷ 3
$2 + $3 | 2 plus 3 | 2 minus 3 | 2 + -3 | 2(3) | (2)(3)
2(x+y) | 2% + 3% | 2加3 | 3+3 | 2乘以3
3x | 3xy | 2n | 3i | x+3 | x - 3 | 3 - x | 3/x
x/3 | \boxed{3t} | \boxed{3 x} | 3\theta | 3θ | (x+y)/2
\pm 3 | ±3 | +/-3 | plus or minus 3 | 正负3 | x > 3
x \le 3 | ≥3 | \boxed{3!} | $3!$ | 2 \pm 3
\log 2 | \log_2 x | \ln(2) | ln 2 | \sin 3 | f(3) | 0.\overline{3}
22_3 | 22_{3} | 22₃ | (2, 3) | [2, 3)
3 million | 3\text{ million} | **3** million | 3 Millionen | 3 millones
3 lakh | 3 млн | 3bn | 3tn | 3T | 3 mln | 3 miljoen | 3 milyon | 3 juta | 3 triệu
3 halves | 3 eighths | log 3
3万 | 3 万 | 3千 | 3億 | 3만 | 3万2千 | 2,3 | 2{,}3 | 2,30 | 2,3000 | 2点3 | 2023-02-03
\frac{2} {3} | 2<sup>3</sup> | |-3| | 3成 | 3 x | —3 | x = —3 | —$3 | **—3** | $—3$
\begin{pmatrix} 2 \\ 3 \end{pmatrix}
"""


def score(output, expected, **options):
    check = Number(**options)
    check.prepare(None)
    return check(Case("c", "", expected=expected), Output(output))


@pytest.mark.parametrize("line", WHOLE.strip().splitlines(), ids=range(WHOLE.count("\n") - 1))
def test_a_number_is_read_however_it_is_written(line):
    number, *ways = line.split(" | ")
    assert [way for way in ways if not score(way, number).value] == []
    assert [way for way in ways if score(way, str(-Decimal(number))).value] == []
    later = [f"Of 12 in all, it is:\n{way}" for way in ways if not way.startswith("{")]
    assert [way for way in later if not score(way, number, pick="last").value] == []


@pytest.mark.parametrize("pick", [None, "first", "last"])
def test_no_part_of_an_expression_is_the_number(pick):
    passed = [
        (text, sign + digits)
        for part in re.split(r" \| |\n", PARTS.strip())
        for text in (part, rf"The answer is \boxed{{{part}}}.")
        for digits in re.findall("[0-9]+", part)
        for sign in ("", "-")
        if score(text, sign + digits, pick=pick).value
    ]
    assert not passed


def test_the_reason_shows_the_expression():
    assert r"2\\pi" in score(r"So it is 2\pi in all", 2).reason
    assert score(r"\sqrt{3}", 3, negate=True).value, "it fails when negated too"


def test_an_expected_expression_is_refused_with_the_cure(project):
    result = project.run(
        [{"input": "q", "output": "2", "expected": r"2\pi"}], evaluators=["number"]
    )
    assert result.code == 2
    assert "`math`" in result.err


def test_an_invisible_character_does_not_hide_the_marker():
    assert score("3, so final\u00a0answer: 1\u200b2", 12, after="final answer:").value


@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from([",", "{,}", r"\,", r",\!", " ", "\u202f", "'"]),
    st.sampled_from(["0123456789", "٠١٢٣٤٥٦٧٨٩", "०१२३४५६७८९", "０１２３４５６７８９"]),
    st.sampled_from(["first", "last"]),
)
def test_no_group_of_digits_passes_for_the_number(number, mark, digits, pick):
    text = f"{number:,}".replace(",", mark).translate(str.maketrans("0123456789", digits))
    assert score(rf"\boxed{{{text}}}", number, pick=pick).value
    for group in {int(group) for group in f"{number:,}".split(",")} - {number}:
        assert not score(text, group, pick=pick).value


@pytest.mark.parametrize("piece", ["1 ", "1,", "(", "-", "1+", r"\boxed{", "1}", "1 m^2", " ", "a"])
def test_a_flood_is_read_in_one_pass(piece):
    assert not score(f"1{piece * (50_000 // len(piece))}^", 2).value
