"""Each reader of documents, on a long one and on bad files."""

import json
import subprocess
import sys
import zipfile
from email.message import EmailMessage

import docx
import pytest
from fpdf import FPDF
from helpers import PATENTS, real, refused, warnings_of, write_lines
from local_hub import local_hub
from PIL import Image

from bass_nb import Summarizer, build_model, read_corpus, score
from bass_nb.data.corpus import CorpusConfig, Fault, scan_corpus
from bass_nb.data.language import language_fault
from bass_nb.data.sentences import split_sentences
from bass_nb.decoding import SearchConfig
from bass_nb.runs.bulk import summarize

PARAGRAPHS = [
    part.encode("ascii", "ignore").decode()
    for document in read_corpus(PATENTS, split="train")
    for part in document.text.split("\n\n")
    if part.endswith(".")
]
SENTENCES = [sentence for part in PARAGRAPHS for sentence in split_sentences(part)]
TABLE = [("Part", "Price"), ("Valve", "12"), ("Pump", "340")]


@pytest.fixture
def text_of(folder):
    def text_of(name):
        (document,) = read_corpus(folder / name)
        return document.text

    return text_of


def assert_whole(text):
    flat = " ".join(text.split())
    places = [flat.find(sentence) for sentence in dict.fromkeys(SENTENCES)]
    assert min(places) >= 0 and places == sorted(places) and "Pump" in flat and "340" in flat


@pytest.fixture
def unread(folder):
    """Saves a file, which must be refused with this message."""

    def unread(name, content, message):
        if content is not None:
            (folder / name).write_bytes(content)
        with refused(message):
            list(read_corpus(folder / name))

    return unread


class Paper(FPDF):
    def header(self):
        self.set_font("helvetica", size=11)
        self.cell(text="Journal of Pumps, volume 3", new_x="LMARGIN", new_y="NEXT")

    def footer(self):
        self.set_y(-15)
        self.cell(text=f"Page {self.page_no()}")


def test_a_pdf_in_two_columns_gives_every_sentence_whole_and_in_order(text_of, folder):
    paper = Paper()
    paper.add_page()
    with paper.text_columns(ncols=2, text_align="J") as columns:
        for part in PARAGRAPHS:
            columns.write(part + "\n\n")
    paper.add_page()
    with paper.table(TABLE):
        pass
    paper.output(folder / "paper.PDF")
    assert text_of("paper.PDF").count("Journal of Pumps") == paper.page_no() > 3
    assert_whole(text_of("paper.PDF"))


def test_a_pdf_that_is_locked_cut_blank_or_too_long_is_refused(unread):
    locked = Paper()
    locked.set_encryption("owner", "user")
    locked.add_page()
    unread("locked.pdf", locked.output(), "encrypted")
    (whole := Paper()).add_page()
    unread("cut.pdf", whole.output()[:300], "damaged")
    for pages, message in ((2, "as a scan does"), (2001, "at most 2,000")):
        blank = FPDF()
        for _ in range(pages):
            blank.add_page()
        unread("blank.pdf", blank.output(), message)


def test_a_pdf_keeps_its_exponents_and_its_repeated_lines(text_of, folder):
    results = FPDF()
    results.set_font("helvetica", size=11)
    for year, revenue in ((2023, "4,100"), (2024, "2,900")):
        results.add_page()
        results.write_html(f"<p>Results for {year}</p><p>It grew 10<sup>6</sup> cells.</p><p>Revenue: {revenue}</p>")
    results.output(folder / "results.pdf")
    assert " ".join(text_of("results.pdf").split()) == (
        "Results for 2023 It grew 10⁶ cells. Revenue: 4,100 Results for 2024 It grew 10⁶ cells. Revenue: 2,900"
    )


def test_a_pdf_of_pictures_is_refused(unread):
    scanned = FPDF()
    scanned.set_font("helvetica")
    scanned.add_page()
    scanned.cell(text="A cover.")
    scanned.add_page()
    scanned.image(Image.new("L", (9, 9)))
    unread("scanned.pdf", scanned.output(), "1 of its 2 pages are pictures")


def test_a_word_file_gives_its_sentences_and_its_table_without_its_header(text_of, folder):
    report = docx.Document()
    report.sections[0].header.paragraphs[0].text = "Confidential"
    report.add_heading("Annual report")
    for part in PARAGRAPHS:
        report.add_paragraph(part)
    for row, cells in zip(report.add_table(3, 2).rows, TABLE, strict=True):
        row.cells[0].text, row.cells[1].text = cells
    report.save(folder / "report.docx")
    assert_whole(text := text_of("report.docx"))
    assert text.startswith("Annual report\n\n") and text.endswith("Pump; 340") and "Confidential" not in text


def test_what_is_hidden_or_struck_out_is_left_out(text_of, folder):
    offer = docx.Document()
    offer.styles.add_style("Secret", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.hidden = True
    line = offer.add_paragraph("We pay ")
    for words, mark in [
        ("900", "strike"),
        ("950", "double_strike"),
        ("10", "bold"),
        ("3", "superscript"),
        (" or more", "hidden"),
    ]:
        setattr(line.add_run(words).font, mark, True)
    line.add_run(" at most", "Secret")
    line.add_run(" euros.").font.hidden = False
    offer.save(folder / "offer.docx")
    assert text_of("offer.docx") == "We pay 10³ euros."


def test_a_word_file_that_is_huge_locked_or_of_another_kind_is_refused(unread, folder):
    with zipfile.ZipFile(folder / "bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("word/document.xml", bytes(31_000_000))
    unread("bomb.docx", None, "unpacks to 31 MB")
    unread("mail.subject", b"A text.\n\n@subject\nIts reference", "do not read .subject files")
    unread("locked.docx", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), "encrypted or damaged")
    for ending in ("doc", "odt", "pptx"):
        unread(f"other.{ending}", b"PK", f"do not read .{ending} files")


def test_a_page_gives_its_article_and_nothing_is_fetched(text_of, unread, folder):
    with local_hub(asked := []) as (address, _):
        rows = "".join(f"<tr><td>{part}<td>{price}" for part, price in TABLE)
        (folder / "page.html").write_text(
            f'<!DOCTYPE html SYSTEM "{address}/dtd"><html><head><script>{"track(1);" * 2000}</script>'
            f'<link rel="stylesheet" href="{address}/css"></head><body><nav><a href="/">Subscribe</a></nav>'
            f'<article><img src="{address}/png"><p>{"</p><p>".join(PARAGRAPHS)}</p><table>{rows}</table></article>'
            f'<iframe src="{address}/frame"></iframe><footer>Cookies</footer></body></html>'
        )
        assert_whole(text := text_of("page.html"))
    assert not asked and not any(word in text for word in ("track(", "Subscribe", "Cookies"))
    unread("app.html", b"<html><body><script>start()</script></body></html>", "no article")
    unread("large.html", bytes(11_000_000), "at most 10")


def test_a_mail_gives_its_new_text(text_of, folder):
    for kind, body in {
        "plain": "Grüße: it is mended.\n\n-----Original Message-----\nFrom: Kim\n\nIs it?",
        "html": "<div>Grüße: it is mended.</div>"
        "<div class='gmail_quote'>Kim wrote:<blockquote>Is it?</blockquote></div>",
    }.items():
        mail = EmailMessage()
        mail["Subject"] = "Re: the pump"
        mail.set_content(body, subtype=kind, charset="latin-1", cte="base64")
        mail.add_attachment("An attachment.", filename="note.txt")
        (folder / "mail.eml").write_bytes(bytes(mail))
        assert text_of("mail.eml") == "Grüße: it is mended.", text_of("mail.eml")
        mail.replace_header("Subject", "Fwd: the pump")
        (folder / "forward.eml").write_bytes(bytes(mail))
        assert text_of("forward.eml").endswith("Is it?")


def test_deep_nesting_is_read_or_refused(text_of, unread, folder):
    nested = "".join(f"Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n" for n in range(1200))
    unread("nested.eml", f"{nested}\nDeep.".encode(), "nested too deeply")
    unread("nested.md", b">" * 3000 + b" Deep.", "nested too deeply")
    (folder / "fonts.html").write_text(
        "<article>" + "".join(f"<font><p>Part {n} of the pump is new.</p>" for n in range(400))
    )
    assert "Part 399" in text_of("fonts.html")


def test_a_mail_without_text_and_subtitles_are_refused(unread):
    unread("quoted.eml", b"Subject: Re: it\n\n> Is it?\n", "no text of its own")
    unread("secret.eml", b"Content-Type: application/pkcs7-mime\n\nabc\n", "encrypted")
    unread("meeting.vtt", b"WEBVTT", "do not read subtitles")


def test_a_folder_of_documents_is_a_corpus_unless_it_holds_records(folder):
    (papers := folder / "papers").mkdir()
    paper, report = Paper(), docx.Document()
    paper.add_page()
    paper.output(papers / "test paper.PDF")
    report.add_paragraph("A pump.")
    report.save(papers / "test report.docx")
    for name in ("test report.md", "notes.txt"):
        (papers / name).write_text("A valve.")
    assert [document.id for document in read_corpus(papers)] == [
        "notes",
        "test paper",
        "test report.docx",
        "test report.md",
    ]
    (papers / "notes.txt").rename(papers / "notes.rst")
    assert ": notes.rst." in warnings_of(lambda: list(read_corpus(papers)))
    (papers / "notes.rst").unlink()
    write_lines(papers / "train.jsonl", [{"id": "a", "text": "A valve."}])
    assert "passing over 3 file(s)" in warnings_of(lambda: list(read_corpus(papers)))
    assert [(document.id, document.split) for document in read_corpus(papers)] == [("a", "train")]


EXPECTED = {  # what each must hold, and must not
    "forward.eml gfwd.eml": ("30 June", "<div"),
    "multi.eml": ("chart. So we must recall", "AAAA"),
    "dashes.eml": ("Hiring: frozen", "MIME"),
    "gt.eml": (">50% of the samples", "MIME"),
    "onwrote.eml": ("On Friday we decided", "MIME"),
    "latin1.eml": ("€500 and we don’t", "MIME"),
    "two-columns.pdf": ("a travel allowance for one year.", "June for"),
    "totals.pdf": ("Revenue: 4,100 Net profit: 310 Results for 2024", "cid"),
    "line-numbers.pdf footer.pdf": ("Customers with open orders will be told by letter.", "cid"),
    "text-box.docx strict.docx notes/b.md": ("The north warehouse will close", "*"),
    "strike.docx sup.html": ("is 1200 euros", "900"),
    "super.docx sup.html": ("10⁶ cells", "106"),
    "sym.docx": ("5 μg", "5 g"),
    "hidden.docx": ("90,000", "Internal"),
}


def test_awkward_documents_lose_and_gain_no_words(text_of):
    inputs = real("inputs/documents")
    for names, (held, lacking) in EXPECTED.items():
        for name in names.split():
            text = " ".join(text_of(inputs / name).split())
            assert held in text and lacking not in text, (name, text)
    assert len(list(read_corpus(inputs / "notes"))) == 2


def test_a_long_run_of_dots_ends_one_sentence():
    assert len(split_sentences(f"It is{'.' * 200_000}x. Yes.")) == 2


@pytest.mark.parametrize("name", ["bigpatent/sample.jsonl.gz", "uspto/test.jsonl.gz"])
def test_no_real_patent_is_taken_for_another_language(name):
    assert not any(language_fault(own.text) for own in read_corpus(real(f"corpora/{name}"), cleaning="none"))


def test_a_german_text_is_a_bad_record_and_a_german_quotation_is_not(tokenizer, folder):
    german = "Die alte Pumpe wurde am Montag ersetzt, weil sie seit dem Winter immer wieder ausgefallen ist. " * 12
    assert not language_fault(" ".join([*PARAGRAPHS[:20], german, *PARAGRAPHS[20:40]]))
    toy = Summarizer(build_model("rts2s", "tiny"), tokenizer, search=SearchConfig(1, 0, 2))
    both = write_lines(folder / "both.jsonl", [{"text": german}, {"text": PARAGRAPHS[0]}])
    (fault,) = summarize([both], toy, folder / "both.out.jsonl")
    assert "line 1" in fault.source and "--any-language" in fault.reason
    assert not summarize([both], toy, folder / "both.out.jsonl", any_language=True)
    with refused("Text 2 of 2: the text does not seem to be English"):
        toy([PARAGRAPHS[0], german])


DEEP = "[" * 500 + "]" * 500


def test_a_corpus_file_that_is_cut_off_or_ambiguous_names_the_cause(unread, folder):
    for name, content, message in [
        ("cut.csv", "id,text,summary\n1,A valve.,Valve\n2,A pu", "line 3: 2 cell(s) under a header of 3"),
        ("broken.tsv", "id\ttext\tsummary\n1\tA valve\nturns.\tValve\n", "line 2: 2 cell(s)"),
        ("held.csv", "text,split\nA valve.,holdout\n", "the split 'holdout' is not train"),
        ("twice.csv", "text,summary,summary\nA valve.,One,Two\n", "two columns are called 'summary'"),
        ("twice.jsonl", '{"text": "A valve.", "Summary": "One", "summary": "Two"}', "two columns are called"),
        ("deep.jsonl", f'{{"text": "A valve.", "id": {DEEP}}}', "nested too deeply"),
    ]:
        unread(name, content.encode(), message)
    for name in ("wide.jsonl", "wide.json", "wide.csv", "wide.txt", "wide.source"):
        unread(name, '{"text": "A valve."}'.encode("utf-16"), "UTF-16")
    assert not isinstance(next(scan_corpus(folder / "held.csv", CorpusConfig(resplit=True))), Fault)


def test_a_title_above_the_header_is_passed_over(text_of, folder):
    (folder / "title.csv").write_text("Export of PATENTS, text, and abstracts\nname,text,notes,notes\nx,A valve.,1,2\n")
    assert text_of("title.csv") == "A valve."


def test_a_carriage_return_ends_a_line_only_in_a_file_without_other_line_ends(folder):
    for end in ("\n", "\r\n"):
        (folder / "a.source").write_bytes(f"A valve\rturns.{end}A pump.{end}".encode())
        (folder / "a.target").write_bytes(f"Valve{end}Old\rpump{end}".encode())
        assert [(d.text, d.summary) for d in read_corpus(folder / "a.source")] == [
            ("A valve turns.", "Valve"),
            ("A pump.", "Old\npump"),
        ]
    (folder / "a.source").write_bytes(b"A valve.\rA pump.\r")
    assert [document.text for document in read_corpus(folder / "a.source")] == ["A valve.", "A pump."]


def test_odd_ids_are_refused_and_odd_letters_are_reported(folder):
    for name, message in [(json.loads(DEEP), "nested too deeply"), (["a"], "holds list"), ("a\ud800", "not UTF-8")]:
        path = write_lines(folder / "ids.jsonl", [{"id": name, "summary": "A", "reference": "A"}])
        with refused(message):
            score(path, per_document=folder / "each.jsonl")
    assert "letters outside a to z" in warnings_of(score, ["Die Bären"], references=["Die Büren"])


WITHIN_A_GIGABYTE = """
import resource, sys
from bass_nb import read_corpus
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
list(read_corpus(sys.argv[1]))
"""


def test_json_that_is_nested_100_000_deep_is_refused_within_a_gigabyte(folder):
    (folder / "deep.json").write_text('[{"text": ' + "[" * 100_000 + "]" * 100_000 + "}]")
    done = subprocess.run(
        [sys.executable, "-c", WITHIN_A_GIGABYTE, folder / "deep.json"], capture_output=True, text=True
    )
    assert "deep.json is nested too deeply" in done.stderr, done.stderr


def test_a_scan_with_page_numbers_is_a_scan(unread):
    scanned = Paper()
    scanned.add_page()
    scanned.image(Image.new("L", (9, 9)), 10, 20, 190, 250, keep_aspect_ratio=False)
    unread("stamped.pdf", scanned.output(), "1 of its 1 pages are pictures")


def test_a_word_file_keeps_its_fields_and_its_line_breaks(text_of, folder):
    letter, space = docx.Document(), docx.oxml.ns.nsdecls("w")
    line = letter.add_paragraph("Dear ")
    for part in (
        f'<w:fldSimple {space} w:instr="MERGEFIELD name"><w:r><w:t>Kim</w:t></w:r></w:fldSimple>',
        f"<w:r {space}><w:cr/><w:t>and</w:t></w:r>",
        f'<w:customXml {space} w:element="name"><w:r><w:cr/><w:t>Sam.</w:t></w:r></w:customXml>',
    ):
        line._p.append(docx.oxml.parse_xml(part))
    letter.save(folder / "letter.docx")
    assert text_of("letter.docx").split() == ["Dear", "Kim", "and", "Sam."]


@pytest.mark.parametrize("tag", ["<script>", "<s>", "<style>", "<textarea>", "<title>"])
def test_a_tag_that_markdown_only_names_is_text(tag, text_of, folder):
    (folder / "notes.md").write_text(f"Never type {tag} here. It breaks.\n\nUse <b>quotes</b>.")
    assert text_of("notes.md") == f"Never type {tag} here. It breaks.\n\nUse quotes."


def test_a_mail_gives_its_fuller_form_and_its_flowed_words_whole(text_of, folder):
    mail = EmailMessage()
    mail.set_content("See the web.")
    mail.add_alternative("<p>The lift is mended and runs again.</p>", subtype="html")
    (folder / "stub.eml").write_bytes(bytes(mail))
    (folder / "flowed.eml").write_text(
        "Content-Type: text/plain; format=flowed; delsp=yes\n\nIt is men \nded  \nnow.\n"
    )
    assert text_of("stub.eml") == "The lift is mended and runs again." and text_of("flowed.eml") == "It is mended now."


def test_numbered_summaries_are_references(folder):
    write_lines(folder / "talks.jsonl", [{"text": "We met.", "Summary2": "B.", "summary1": "A.", "summary3": "C."}])
    assert next(read_corpus(folder / "talks.jsonl")).references == ("A.", "B.", "C.")
