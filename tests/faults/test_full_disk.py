from tests.faults.runs import Run, assert_nothing_runs, read_outcomes, read_stored_cells


def test_a_repro_that_fills_its_folder_spoils_no_other_cell(user, small_disk):
    """The bystander says nothing of the disk, and ends after there is room again. The report is on that disk too."""
    user.write(
        "m.yaml",
        f"""
        trace: false
        timeout: 2m
        run: |
          signs="{user.folder}"; after() {{ until [ -e "$signs/$1" ]; do sleep 0.05; done; }}
          touch "$signs/{{{{ who }}}}"
          case {{{{ who }}}} in
            filler) after bystander; after healthy; cat /dev/zero >big || touch "$signs/full"
              after tried; sleep 1; rm big; touch "$signs/freed"; exit 1;;
            bystander) after full; echo data 2>/dev/null >file && exit; touch "$signs/tried"; after freed; exit 1;;
            healthy) after tried; echo fine;;
          esac
        axes: {{who: [filler, bystander, healthy]}}
        """,
    )
    run = Run(user, "--jobs", 3, "--out", "disk/reports", through=small_disk.through, TMPDIR=small_disk.path)
    done = run.finish()
    assert done.code == 3
    assert read_outcomes(small_disk.outside_path / "reports/m") == {
        "who=filler": "error",
        "who=bystander": "error",
        "who=healthy": "pass",
    }
    assert "disk filled" in done.cells["who=bystander"]["summary"]
    assert done.json["findings"] == []
    assert [path.name for path in small_disk.outside_path.iterdir()] == ["reports"]


def test_a_full_report_disk_stops_the_run_and_keeps_what_was_stored(user, small_disk):
    user.write("m.yaml", "trace: false\naxes: {lines: [1, 2, 100000]}\nrun: seq {{ lines }}")
    folder, options = small_disk.outside_path / "reports/m", ["--jobs", 1, "--out", "disk/reports", "--resume"]
    small_disk.leave_free(256 << 10)
    run = Run(user, *options, through=small_disk.through)
    done = run.finish()
    assert done.code == 3
    assert "The disk filled up" in done.err
    assert read_outcomes(folder) == run.announced == {"lines=1": "pass", "lines=2": "pass"}
    assert_nothing_runs(run)
    small_disk.leave_free(8 << 20)
    run = Run(user, *options, through=small_disk.through)
    assert run.finish().code == 0
    assert run.announced == {"lines=100000": "pass"}
    assert len(read_stored_cells(folder)) == 3


def test_a_setup_that_meets_a_full_cache_is_not_uninstallable(user, small_disk):
    user.write("m.yaml", "trace: false\nsetup: head -c 16M /dev/zero >big 2>/dev/null\nrun: 'true'")
    run = Run(user, through=small_disk.through, ENVDOCTOR_CACHE=small_disk.path)
    done = run.finish()
    assert (done.code, done.cell["outcome"]) == (3, "error")
    assert "disk filled" in done.cell["summary"]
    assert_nothing_runs(run)
    small_disk.leave_free(32 << 20)
    assert Run(user, through=small_disk.through, ENVDOCTOR_CACHE=small_disk.path).finish().cell["outcome"] == "pass"
