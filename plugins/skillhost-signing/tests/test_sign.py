"""`skillhost sign`, and its agreement with the signing library's own command."""

import os
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from importlib_metadata import entry_points

from skillhost import Resolver, Skill
from support.keys import Keys
from support.skills import cli, write_files, write_skill


def library_command(*arguments):
    """Whether `model_signing` succeeds."""
    command = entry_points(group="console_scripts")["model_signing"].load()
    return CliRunner().invoke(command, list(map(str, arguments))).exit_code == 0


def is_trusted(folder, publisher):
    config = {"plugins": {"signing": {"publishers": {"publisher": str(publisher)}}}}
    view = Resolver(scopes=(), config=config).view(add=[folder])
    return view.is_trusted(view.get(Skill.from_path(folder).name))


def test_the_librarys_command_accepts_our_signature_and_we_accept_its(deploy, acme):
    write_files(deploy, {".gitignore": "*.pyc"})
    cli("sign", deploy, "--key", acme.private)
    signature = ("--signature", deploy / "skill.oms.sig")
    assert library_command("verify", "key", deploy, *signature, "--public_key", acme.public)
    for choice in ("--ignore-git-paths", "--no-ignore-git-paths"):
        (deploy / "skill.oms.sig").unlink()
        assert library_command("sign", "key", deploy, *signature, "--private_key", acme.private, choice)
        assert is_trusted(deploy, acme.public)


def test_a_signature_that_leaves_out_the_instructions_is_no_trust(deploy, acme):
    options = ("--signature", deploy / "skill.oms.sig", "--private_key", acme.private)
    assert library_command("sign", "key", deploy, *options, "--ignore-paths", deploy / "SKILL.md")
    assert not is_trusted(deploy, acme.public)


def test_nvidias_skills_get_the_librarys_verdicts(tmp_path):
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], "collections.tar.xz")) as archive:
        archive.extractall(tmp_path, (member for member in archive if "NVIDIA+skills" in member.name), filter="data")
    [root] = tmp_path.rglob("nv-agent-root-cert.pem")
    folders = sorted(signature.parent for signature in root.parent.rglob("skill.oms.sig"))

    def agreed_verdicts():
        options = ("--certificate_chain", root, "--signature")
        theirs = {f.name: library_command("verify", "certificate", f, *options, f / "skill.oms.sig") for f in folders}
        assert {folder.name: is_trusted(folder, root) for folder in folders} == theirs
        return set(theirs.values())

    assert len(folders) == 12
    assert agreed_verdicts() == {True}
    for folder in folders[:4]:
        write_files(folder, {"scripts/added.py": ""})
    for folder in folders[4:8]:
        write_files(folder, {"SKILL.md": (folder / "SKILL.md").read_bytes() + b"\nOne more rule."})
    for folder in folders[8:]:
        write_files(folder, {"skill.oms.sig": (folders[0] / "skill.oms.sig").read_bytes()})
    assert agreed_verdicts() == {False}


def test_a_certificate_chain(deploy, tmp_path):
    root = Keys(tmp_path, "root")
    department = Keys(tmp_path, "department", issuer=root)
    team = Keys(tmp_path, "team", issuer=department)
    cli("sign", deploy, "--key", team.private, "--certificate", team.certificate, "--chain", department.certificate)
    assert is_trusted(deploy, root.certificate)
    assert not is_trusted(deploy, Keys(tmp_path / "impostor", "root").certificate)
    cli("sign", deploy, "--key", department.private, "--certificate", department.certificate)
    assert is_trusted(deploy, root.certificate)


def test_a_public_key_in_place_of_the_private_one(deploy, acme):
    error = cli("sign", deploy, "--key", acme.public).stderr
    assert "Cannot sign with" in error
    assert "?." not in error


def test_an_encrypted_key(deploy, tmp_path, monkeypatch):
    keys = Keys(tmp_path, "locked", password=b"sesame")
    assert "Cannot sign with" in cli("sign", deploy, "--key", keys.private, input="wrong\n").stderr
    assert not is_trusted(deploy, keys.public)
    monkeypatch.setenv("SKILLHOST_KEY_PASSWORD", "sesame")
    cli("sign", deploy, "--key", keys.private)
    assert is_trusted(deploy, keys.public)


@pytest.mark.parametrize("make", [ed25519.Ed25519PrivateKey.generate, lambda: rsa.generate_private_key(65537, 2048)])
def test_a_key_of_another_kind_is_explained(deploy, tmp_path, make):
    (tmp_path / "key").write_bytes(make().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    assert "not an elliptic-curve key" in cli("sign", deploy, "--key", tmp_path / "key").stderr


def test_a_library_is_signed_whole_or_not_at_all(project, acme):
    good = write_skill(project / "library", "good")
    write_files(project / "library", {"bad/SKILL.md": "---\nname: bad\n---\n"})
    assert cli("sign", "library", "--key", acme.private).exit_code == 1
    assert not (good / "skill.oms.sig").exists()
    write_skill(project / "library", "bad")
    assert cli("sign", "library", "--key", acme.private).stdout == "Signed bad\nSigned good\n"


def test_a_key_inside_the_skill_is_refused(deploy):
    refusal = cli("sign", deploy, "--key", Keys(deploy, "careless").private)
    assert "would be published" in refusal.stderr


def test_a_link_in_the_signatures_place_is_not_written_through(deploy, acme, tmp_path):
    write_files(tmp_path, {"precious": "keep"})
    (deploy / "skill.oms.sig").unlink()
    (deploy / "skill.oms.sig").symlink_to(tmp_path / "precious")
    cli("sign", deploy, "--key", acme.private)
    assert (tmp_path / "precious").read_text() == "keep"
    assert is_trusted(deploy, acme.public)
