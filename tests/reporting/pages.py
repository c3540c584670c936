"""What a person does in any report."""

from playwright.sync_api import expect

LAPTOP = {"width": 1366, "height": 700}
TABLET = {"width": 768, "height": 1024}


def wait_until_drawn(page):
    expect(page.locator("#loading")).to_have_count(0)


def reload(page):
    page.reload()
    wait_until_drawn(page)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def n_decisions(page):
    return int(page.locator("#download").inner_text().split()[1].replace(",", ""))


def saved_by(page, control, path):
    with page.expect_download() as download:
        control.click()
    download.value.save_as(path)
    return path


def download_review(page, path, reviewer="Ada"):
    page.get_by_label("Your name").fill(reviewer)
    return saved_by(page, page.locator("#download"), path)


def load_review(page, path):
    with page.expect_file_chooser() as chooser:
        button(page, "Load…").click()
    chooser.value.set_files(path)


def give_type(page, name):
    page.get_by_label("Cell type to give").fill(name)
    button(page, "Give type").click()


def table_column(page, title):
    """The texts of a column, on the table's present page."""
    titles = page.locator("#table-head th").all_inner_texts()
    return page.locator(f"#rows td:nth-child({titles.index(title) + 1})").all_inner_texts()


def type_counts(page):
    """The cells of each type and lineage in the tree, folded or not."""
    titles, *rows = page.locator("#type-table tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )
    return {row[0]: int(row[titles.index("Cells")].replace(",", "")) for row in rows}


def overflows_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
