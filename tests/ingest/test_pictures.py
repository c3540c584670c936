"""Finding and numbering capture sites."""

import shutil
import struct
import zlib

import cv2
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight import InputError
from cellsight.core.chip.layouts import C1_HT
from cellsight.core.chip.sites import Site
from cellsight.ingest.pictures.blocks import cut_blocks
from cellsight.ingest.pictures.lattice import LatticeError, fit_lattice
from cellsight.ingest.pictures.levels import Levels
from cellsight.ingest.pictures.matching import all_matches, drawn_template
from cellsight.ingest.pictures.snapshot import cut_snapshot
from cellsight.simulation.pictures.chip import Shot, random_occupancy, render_chip

GRID = 5, 4


def render(shot, seed=0):
    rng = np.random.default_rng(seed)
    return render_chip(rng, random_occupancy(rng, GRID), shot)


def cut(picture, path, grid=GRID, margins=(), template=None):
    cv2.imwrite(path, picture)
    found = cut_snapshot(path.name, path, C1_HT.with_shape(grid), margins, template)
    return found.crops, found.view


def largest_error(chip, crops, view):
    seen = [crop for crop in crops if not crop.unreadable]
    return max(
        np.abs(
            np.add([c.x, c.y], view.site_size / 2) - chip.centres[c.site.row - 1, c.site.col - 1]
        ).max()
        for c in seen
    )


@pytest.fixture(scope="module")
def plain():
    return render(Shot())


@pytest.mark.parametrize(("scale", "degrees"), [(0.4, -2), (0.4, 1.1), (1.0, 2)])
def test_sites_are_found_through_faults_and_hidden_ones_are_unreadable(tmp_path, scale, degrees):
    chip = render(Shot(scale, degrees, (400, 30, 0, 650), 8, scale_bar=True, blurred=(Site(3, 2),)))
    crops, view = cut(chip.picture, tmp_path / "chip [1].jpg")
    assert len(crops) == 20
    assert largest_error(chip, crops, view) < 3
    assert chip.covered
    assert {crop.site for crop in crops if crop.unreadable} == chip.covered | {Site(3, 2)}


CAMERAS = {
    "16 bits.png": lambda grey: grey * np.uint16(257),
    "12 bits.tif": lambda grey: grey * np.uint16(16),
    "12 bits over a black level.tif": lambda grey: grey * np.uint16(16) + 32768,
    "9 bits over a black level.png": lambda grey: grey * np.uint16(2) + 1600,
    "colour.png": lambda grey: np.dstack([grey] * 3),
    "alpha.png": lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
}


@pytest.fixture(scope="module")
def plain_crops(plain, tmp_path_factory):
    return cut(plain.picture, tmp_path_factory.mktemp("plain") / "grey.png")[0]


@pytest.mark.parametrize("camera", CAMERAS)
def test_depth_black_level_and_colour_change_no_pixel(plain, plain_crops, tmp_path, camera):
    crops, _ = cut(CAMERAS[camera](plain.picture), tmp_path / camera)
    for found, expected in zip(crops, plain_crops, strict=True):
        assert (found.site, found.unreadable) == (expected.site, "")
        np.testing.assert_array_equal(found.pixels, expected.pixels)


def test_a_scale_bar_and_hot_pixels_at_16_bits_dont_dim_a_9_bit_picture(plain):
    picture = plain.picture * np.uint16(2) + 1600
    clean = Levels.of(picture)
    picture[-200:, -600:], picture[-120:-80, -500:-100] = 65535, 0
    picture[5, :2000] = np.linspace(3000, 60_000, 2000)
    found = Levels.of(picture)
    assert (found.dark, found.bright) == pytest.approx((clean.dark, clean.bright), abs=6)


def other_pages(picture):
    """A fluorescence channel, and a slice that is a little out of focus."""
    glow = np.random.default_rng(0).integers(0, 12, picture.shape, np.uint8)
    return cv2.circle(glow, (150, 150), 4, 200, -1), cv2.GaussianBlur(picture, (0, 0), 1.2)


def test_a_snapshots_clearest_page_is_used_and_named(plain, tmp_path):
    picture = plain.picture[:620, :1200]
    glow, soft = other_pages(picture)
    cv2.imwritemulti(tmp_path / "chip.tif", [glow, soft, picture, picture[::8, ::8]])
    result = cellsight.run(out=tmp_path / "out", image=tmp_path / "chip.tif", grid="2x2")
    assert "page 3 for 4 of 4 sites" in result.record["warnings"][0]


def test_each_block_has_its_own_clearest_page(plain, tmp_path):
    for row in (1, 2):
        x, y = plain.centres[row, 0].astype(int)
        block = plain.picture[y - 70 : y + 70, x - 70 : x + 70]
        glow, soft = other_pages(block)
        pages = [glow, block, soft] if row == 1 else [glow, soft, block]
        cv2.imwritemulti(tmp_path / f"site_{row}_1.tif", pages)
    found = cut_blocks("blocks", tmp_path, C1_HT, None)
    assert found.pages == {2: 1, 3: 1}
    assert not any(crop.unreadable for crop in found.crops)


def test_the_same_pixels_under_other_names_give_the_same_crops(plain, tmp_path, monkeypatch):
    # As on a whole chip, only some of the blocks give the scale.
    monkeypatch.setattr("cellsight.ingest.pictures.blocks._BLOCKS_FOR_SCALE", 3)
    centres = plain.centres[1:, :2].reshape(-1, 2).astype(int)
    blocks = [plain.picture[y - 70 : y + 70, x - 70 : x + 70] for x, y in centres]
    found = []
    for prefix, ordered in (("first", blocks), ("second", blocks[::-1])):
        (tmp_path / prefix).mkdir()
        for row, block in enumerate(ordered, 1):
            cv2.imwrite(tmp_path / prefix / f"{prefix}_{row}_1.png", block)
        found.append(cut_blocks(prefix, tmp_path / prefix, C1_HT, None))
    first, second = found
    assert first.view.site_size == second.view.site_size
    for one, other in zip(first.crops, second.crops[::-1], strict=True):
        np.testing.assert_array_equal(one.pixels, other.pixels)


def test_the_awkward_tiffs(data, tmp_path):
    def run(case):
        return cellsight.run(out=tmp_path / case, image=data / "awkward-files" / case)

    calls = [
        list(run(f"tiff-offset/{case}").cells()["image_call"])
        for case in ("plain", "offset", "dim")
    ]
    assert calls[0] == calls[1] == calls[2]
    assert calls[0].count("Singlet") >= 5
    for case in ("channels", "zstack"):
        result = run(f"tiff-pages/{case}")
        assert "page 2 for 4 of 4 sites" in result.record["warnings"][0]
        assert "Unreadable" not in set(result.cells()["image_call"])


def test_a_site_cut_by_the_edge_is_unreadable(tmp_path):
    chip = render(Shot(degrees=2))
    left = int(chip.centres[0, 0, 0] - 52)
    crops, _ = cut(chip.picture[:, left:], tmp_path / "chip.png")
    assert {crop.site: crop.unreadable for crop in crops}[Site(5, 1)] == "off the picture"


@pytest.mark.parametrize("shade", [0, 37, 44, 255])
def test_a_blank_margin_holds_no_sites(plain, shade):
    padded = np.pad(plain.picture, 400, constant_values=shade)
    assert len(all_matches(padded, 100.8, drawn_template(), 0.45)) == 20


def test_margins_and_a_template_override(plain, tmp_path):
    x, y = (plain.centres[0, 0] - 50).round().astype(int)
    crops, view = cut(
        plain.picture,
        tmp_path / "chip.png",
        margins=(24, 48, 24, 48),
        template=plain.picture[y : y + 101, x : x + 101],
    )
    assert largest_error(plain, crops, view) < 2
    with pytest.raises(InputError, match="with these margins"):
        cut(plain.picture, tmp_path / "chip.png", (4, 4), (24, 48, 24, 48))


def test_a_chip_with_a_row_cut_off_is_refused_with_a_picture(cli, plain, tmp_path):
    cv2.imwrite(tmp_path / "chip.png", plain.picture[300:])
    ended = cli("run", "--image", tmp_path / "chip.png", "--grid", "5x4", "--out", tmp_path / "out")
    assert ended.code == 2
    assert "it shows 4 rows and 4 columns" in ended.errors[0]
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["sites-found.png"]
    assert cv2.imread(tmp_path / "out/sites-found.png").shape[1] == 2000


@pytest.mark.parametrize("what", ["noise", "blank", "tiny", "upside down", "on its side"])
def test_what_is_no_upright_chip_is_refused(plain, tmp_path, what):
    noise = cv2.GaussianBlur(
        np.random.default_rng(0).integers(0, 255, (900, 1200), np.uint8), (0, 0), 2
    )
    pictures = {
        "noise": noise,
        "blank": noise * 0,
        "tiny": noise[:3, :3],
        "upside down": plain.picture[::-1, ::-1],
        "on its side": np.rot90(plain.picture),
    }
    with pytest.raises(InputError, match=r"no upright C1 HT capture sites.*cells_seen"):
        cut(pictures[what], tmp_path / "picture.png")


def test_a_picture_past_the_limit_is_refused_by_its_header(tmp_path):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 90_000, 90_000, 8, 0, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0" * 999))
    )
    with pytest.raises(InputError, match="8,100,000,000 pixels"):
        cut_snapshot("huge.png", tmp_path / "huge.png", C1_HT, (), None)


def whole_lattice(mirror=10):
    rows, columns = np.indices((40, 20))
    x = columns * C1_HT.column_pitch + (columns >= mirror) * (C1_HT.mirror_gap - C1_HT.column_pitch)
    turned = (x + 1j * rows * C1_HT.row_pitch) * np.exp(0.03j)
    return np.stack([turned.real, turned.imag], axis=-1)


def test_hidden_inner_rows_and_stray_matches_move_no_number():
    centres, rng = whole_lattice(), np.random.default_rng(0)
    seen = rng.random((40, 20)) > 0.15
    seen[17], seen[:, 4] = False, False
    points = np.vstack([centres[seen], rng.uniform(-900, 30_000, (25, 2))])
    np.testing.assert_allclose(fit_lattice(points, 250, C1_HT).centres, centres, atol=252 / 4)


@pytest.mark.parametrize(
    "points",
    [
        whole_lattice()[1:],
        whole_lattice()[:, :-1],
        whole_lattice(mirror=9),
        np.delete(whole_lattice(), 9, axis=1),
    ],
)
def test_a_lattice_that_could_be_misnumbered_is_refused(points):
    with pytest.raises(LatticeError):
        fit_lattice(points.reshape(-1, 2), 252, C1_HT)


def test_a_folder_must_name_each_site_once(plain, tmp_path):
    cv2.imwrite(tmp_path / "a_1_2.png", plain.picture[:300, :600])
    for name, cause in (
        ("b_1_2.png", "both a_1_2.png and b_1_2.png"),
        ("overview.png", "name no site"),
        ("a_2_31.png", "outside a chip"),
    ):
        shutil.copy(tmp_path / "a_1_2.png", tmp_path / name)
        with pytest.raises(InputError, match=cause):
            cut_blocks("blocks", tmp_path, C1_HT, None)
        (tmp_path / name).unlink()


def real_calls(data, image, out, **options):
    cells = cellsight.run(out=out, image=image, **options).cells()
    return cells.merge(
        pd.read_csv(data / "c1-images/labels.csv"), on=["row", "col"], suffixes=("", "_true")
    )


@pytest.mark.parametrize("kind", ["blocks", "crops"])
def test_real_blocks_are_found_and_called(data, tmp_path, kind):
    cells = real_calls(data, data / "c1-images" / kind, tmp_path)
    assert len(cells) == 25
    corners = cells[["x_true", "y_true"]].to_numpy() * (kind == "blocks")
    assert np.hypot(*(cells[["x", "y"]].to_numpy() - corners).T).max() <= 8
    right = cells["image_call"] == cells["class"]
    assert right.sum() >= 21
    assert (~right & (cells["image_call"] == "Singlet") & cells["needs_review"].isna()).sum() <= 1


def test_the_real_mosaic_gives_the_calls_of_its_blocks(data, tmp_path):
    blocks = [
        [cv2.imread(data / f"c1-images/blocks/Image1_{r}_{c}.png", 0) for c in (10, 11, 12)]
        for r in (10, 11, 12)
    ]
    cv2.imwrite(tmp_path / "mosaic.png", np.block(blocks))
    mosaic = cellsight.run(out=tmp_path / "a", image=tmp_path / "mosaic.png", grid="3x3").cells()
    apart = real_calls(data, data / "c1-images/blocks", tmp_path / "b").query(
        "10 <= row <= 12 and 10 <= col <= 12"
    )
    # Each file gets its own grey levels, which may tip a call that is close either way.
    differs = mosaic["image_call"].to_numpy() != apart["image_call"].to_numpy()
    assert differs.sum() <= 1
    assert mosaic["needs_review"][differs].notna().all()
    assert apart["needs_review"][differs].notna().all()
