"""A file of zones, as people and spreadsheets save it."""

from pathlib import Path

import pytest
from fakes import run

from orveil import InputError
from orveil.core.records import Camera
from orveil.io.formats import zone_file
from orveil.store import edit_log

CAMERAS = [
    Camera(name=name, kind="video", path=Path(), output="", width=1920, height=1080, offset=offset)
    for name, offset in (("north", 0), ("süd", 10))
]
HEADER = "camera,x,y,w,h,start,end,label\n"
ROWS = "north,0,160,40.5,20,,,monitor\nsüd,1200,1000,300,60,90,120.5,\n"
CLEAN = HEADER + ROWS

SAME_ZONES = {
    "clean": CLEAN,
    "Excel's UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "a title and empty rows": f"Zones of room 3,,,\n,,,\n{HEADER}\n{ROWS},,,,,,,\n",
    "typed": CLEAN.replace(",", " , ").replace("north", "North"),
    "other headings": "Camera,Left (px),Top,Width,Height,Start [s],END,Label\n" + ROWS,
    "columns in reverse": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
    "a column of the user's own": CLEAN.replace("\n", ",seen\n"),
    "two files joined": CLEAN.replace("süd", HEADER + "süd"),
    "a comment": CLEAN + "# more to come\n",
    "times of a clock": CLEAN.replace("90,120.5", "00:01:30,2:00.5"),
    "corners": "camera,x1,y1,x2,y2,start,end,label\n"
    "north,0,160,40.5,180,,,monitor\nsüd,1200,1000,1500,1060,90,120.5,\n",
    "a duration": CLEAN.replace("end", "duration").replace("120.5", "30.5"),
    "minutes": CLEAN.replace("start", "start (min)").replace("90,", "1.5,"),
    "the accent apart": CLEAN.replace("ü", "u\u0308"),
}


@pytest.fixture
def read(tmp_path):
    def saved(content):
        (tmp_path / "z.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return zone_file.read(tmp_path / "z.csv", CAMERAS)

    return saved


@pytest.mark.parametrize("name", SAME_ZONES)
def test_zones_read_the_same_however_they_were_saved(read, caplog, name):
    assert [(z.camera, z.box, z.start, z.end, z.label) for z in read(SAME_ZONES[name])] == [
        ("north", (0, 160, 40.5, 180), None, None, "monitor"),
        ("süd", (1200, 1000, 1500, 1060), 80, 110.5, ""),
    ]
    assert ("'seen' is not used" in caplog.text) == ("own" in name)


@pytest.mark.parametrize(("heading", "camera"), [("camera,", "*,"), ("camera,", ","), ("", "")])
def test_zone_for_all_cameras_is_on_the_clock_of_each(read, heading, camera):
    found = read(f"{heading}x,y,w,h,start\n{camera}0,0,9,9,30")
    assert [(zone.camera, zone.start) for zone in found] == [("north", 30), ("süd", 20)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER + "nort,0,0,9,9", "line 2: there is no camera 'nort'. Did you mean 'north'?"),
        (HEADER + "north,0,0,#REF!,9", "line 2: w is '#REF!'"),
        (HEADER + "north,0,0,9", "h is empty"),
        (HEADER + "north,0,0,1e99,9", "w is '1e99'"),
        (HEADER + "north,0.1,0.1,0.5,0.5", "Give w and h in pixels"),
        (HEADER + "north,1920,0,9,9", "outside the 1920x1080 picture"),
        (HEADER + 'north,"1,200",0,9,9', "1,200 may be a fraction or thousands"),
        (HEADER + "north,0,0,9,9,1:30:00 AM", "start is '1:30:00 AM'"),
        (HEADER + "north,0,0,9,9,60,30", "the end is not after the start"),
        (HEADER + "north,0,0,9,9,,,a,b", "'b' is under no heading"),
        (HEADER + 'north,0,0,9,9,,,"a\n' + ROWS, "line 2: a quote is left open"),
        (HEADER + ROWS * 501, "over 1000 zones"),
        (CLEAN.replace("start", "strat"), "no column 'strat'. Did you mean 'start'?"),
        (HEADER + "north,0,0,9,9,0.006944444,0.03125", "how a spreadsheet stores 0:10:00"),
        (HEADER + "north,0,0,9,9,,0.03125", "how a spreadsheet stores 0:45:00"),
        (CLEAN.replace("start", "start frame"), "'start frame' looks like a limit"),
        (CLEAN.replace("camera", "room"), "'room' may be meant as that"),
        (CLEAN.replace("w,h", "w (%),h (%)"), "no column 'w"),
        (CLEAN.encode("cp1252"), "Save it as CSV UTF-8"),
        (ROWS, "has no header"),
        ("", "is empty"),
        (b"PK\3\4\0\0", "Save it as CSV"),
    ],
    ids=range(22),
)
def test_bad_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError) as error:
        read(content)
    assert cause in str(error.value)


@pytest.mark.parametrize("span", ["01:30:00,", "0.41,0.43"], ids=["late", "between frames"])
def test_zone_that_holds_no_frame_gets_a_notice_and_is_not_counted(clip, out, tmp_path, span):
    (tmp_path / "z.csv").write_text(f"{HEADER}cam,0,0,9,9,{span}")
    report = run([clip], out, zones=tmp_path / "z.csv")
    assert (report.edits, any("hold no frame" in one for one in report.notices)) == ({}, True)


def test_file_with_only_a_header_removes_the_zones_and_says_so(clip, out, tmp_path, caplog):
    for rows, count in [("cam,0,0,9,9", 1), ("", 0)]:
        (tmp_path / "z.csv").write_text(HEADER + rows)
        run([clip], out, zones=tmp_path / "z.csv")
        standing = edit_log.read(tmp_path / "out.work").active
        assert ("no zone" in caplog.text, sum(len(e.marks) for e in standing)) == (not count, count)
