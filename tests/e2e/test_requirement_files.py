"""Requirements files with pip's own options, against an index on loopback."""

from tests.support.index import tar_of, wheel


def test_the_options_of_a_requirements_file(user, index, pkg):
    index.login = "me:token-from-the-shell"
    index.publish(pkg, "1.0")
    index.add(pkg, f"{pkg}-2.0.tar.gz", tar_of({f"{pkg}-2.0/setup.py": "raise SystemExit('no compiler')"}, "w:gz"))
    name, content = wheel(f"{pkg}near", "1.0")
    user.write(f"needs/wheels/{name}", "").write_bytes(content)
    lines = [
        f"--index-url http://me:${{INDEX_TOKEN}}@{index.address}/simple --trusted-host {index.address}",
        "--prefer-binary",
        "--require-hashes",
        "-f wheels",
        f"{pkg} --hash=sha256:00",
        f"{pkg}near",
    ]
    user.write("needs/all.txt", "\n".join(lines))
    done = user.run("python: 3.11\npip: -r needs/all.txt\nrun: 'true'", INDEX_TOKEN="token-from-the-shell")
    assert (done.cell["outcome"], done.cell["lock"]["pip"]) == ("pass", {pkg: "1.0", f"{pkg}near": "1.0"})
    assert "token-from-the-shell" not in done.out


def test_no_deps_installs_pins_that_conflict(user, index, pkg):
    index.publish(pkg, "1.0", requires=[f"{pkg}lib>=2"])
    index.publish(f"{pkg}lib", "1.0")
    done = user.run(f"python: 3.11\npip: [--no-deps, {pkg}, {pkg}lib, --no-deps]\nrun: 'true'", PIP_INDEX_URL=index.url)
    assert (done.cell["outcome"], done.cell["lock"]["pip"]) == ("pass", {pkg: "1.0", f"{pkg}lib": "1.0"})
