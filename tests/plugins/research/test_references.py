"""`check` passes over citations, and over nothing else."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_plugins.research.reports.numbers import unbacked

CITATIONS = [
    "As in Brown et al. (2001), Statistical Science 16(2), 101-133, doi:10.1214/ss/1009213286.",
    "This is known (Wilson, 1927; Agresti & Coull 1998, p. 120; Šidák 1967a).",
    "Wilson (1927, 1942) and Brown et\nal. 2001 agree with Wilson's 1927 interval.",
    "Agresti and Coull 1998 showed it, and so did [Wilson 1927].",
    "See arXiv:1706.03762v5, arXiv preprint 1412.6980, abs/1502.03167 and hep-th/9711200.",
    "LeCun et al., *Nature* **521**, 436–444 (2015).",
    "Srivastava et al., JMLR 15(56):1929-1958, 2014.",
    "Wilson, E. B. (1927). JASA, 22(158), 209–212.",
    "See vol. 22, no. 158, pp. 209--212, Theorem 3.1, 2nd ed., ISBN 978-0-387-84857-0, PMID: 26017442.",
    r"See \cite{he:2016} and [@he-2016, p. 3].",
    "We used Python 3.11, R 4.3, scikit-learn 1.5.2 and version 2.1 of the data (CC BY 4.0).",
    "See [1], [2, 3] and [1-3].\n\n## 7. References\n\n1. Wilson EB. Inference. JASA. 1927;22:209-12.\n"
    "2. Ma S. All models are in 1.58 bits.\n   2024, 12 pages.\n3. Data set 44. https://example.org/44/50%20a\n",
    "See [4].\n\n[4] A. Agresti, Categorical Data Analysis 3, Wiley 2013",
    "**Bibliography**\n\n- Efron B (1979) Ann Stat 7 1 26\n",
    "@article{w,\n  volume = {22},\n  pages = {209--212},\n  year = 1927\n}",
]
INVENTED = [
    ("We drew 2000 samples. With 1999 of them it held.", ["2000", "1999"]),
    ("Brown et al. (2001) got 0.95, and we got 97%.", ["0.95", "97%"]),
    ("The loss was 1706.03762.", ["1706.03762"]),
    ("The interval is [12, 15].", ["12", "15"]),
    ("Mean 16(2), range 101-133.", ["16", "2", "101", "133"]),
    ("Accuracy 0.93, R 0.71, ResNet 76.5 and p .04.", ["0.93", "0.71", "76.5", ".04"]),
    ("NumPy 2.5 times faster; PyTorch 12.5 s.", ["2.5", "12.5"]),
    ("Time (2000.5) and Gain (1950%).", ["2000.5", "1950%"]),
    ("It was 10.1234/11.5 in all.", ["10.1234", "11.5"]),
    ("## References\n\n1. Wilson, 1927.\n\nOur gain was 12.\n\n## Appendix\n\nIn all 1999 runs.", ["12", "1999"]),
    ("XGBoost 0.93, sklearn 0.91, PyTorch 76.5; the algorithm 12x faster.", ["0.93", "0.91", "76.5", "12"]),
    ("## References\n\n1. Wilson, 1927. Unlike him we got 0.99, or 98.5%.", ["0.99", "98.5%"]),
    ("[^1]: We got 0.99, unlike Wilson (1927).", ["0.99"]),
]


def flagged(report):
    return [each.text for each in unbacked(report, {}, "")]


@pytest.mark.parametrize("citation", CITATIONS)
def test_a_citation_is_not_flagged(citation):
    assert flagged(citation) == []


@pytest.mark.parametrize(("report", "numbers"), INVENTED)
def test_an_invented_number_is_flagged(report, numbers):
    assert flagged(report) == numbers


@given(st.sampled_from(CITATIONS[:11]), st.from_regex(r"\A[1-9][0-9]{0,4}(\.[0-9]{1,5})?%?\Z"), st.sampled_from(" \n"))
def test_a_number_beside_a_citation_is_flagged_on_its_own_line(citation, number, gap):
    before = f"{citation}{gap}We got "
    found = unbacked(f"{before}{number} there. {citation}", {}, "")
    assert [(each.line, each.text) for each in found] == [(before.count("\n") + 1, number)]


@pytest.mark.parametrize("piece", ["Aa", "A ", "1", " ", "\n", "[1,", "Aa 1, ", "**", "@a{b,\n", "et al. 2001, "])
def test_a_long_write_up_is_read_in_linear_time(piece):
    start = time.process_time()
    flagged(piece * (100_000 // len(piece)))
    assert time.process_time() - start < 5


def test_check_passes_a_report_with_citations_and_does_not_take_one_for_a_result(lab):
    lab.decided()
    lab.write("REPORT.md", "x was 0.9.\r\n\r\n" + "\r\n\r\n".join(CITATIONS[:12]))
    lab.ok("export", "1")
    assert "every number is in the results" in lab.ok("check", "0001-trial.zip")
    lab.write("REPORT.md", "We used version 0.9.")
    lab.ok("export", "1")
    assert lab.data("check", "0001-trial.zip")["flags"] == ["REPORT.md gives no result of the prediction main"]
