from azsup.schedulers import logout


def test_a_logout_that_kills_is_warned_of_unless_the_run_can_leave_the_session(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(logout, "_user", lambda: "ada")
    monkeypatch.setattr(logout.shutil, "which", lambda name: f"/bin/{name}")
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/1000")
    conf = tmp_path / "etc/systemd/logind.conf"
    conf.parent.mkdir(parents=True)
    conf.write_text("[Login]\n#KillUserProcesses=yes\n")
    assert logout.logout_warning(tmp_path) is None
    conf.write_text("[Login]\nKillUserProcesses = yes\n")
    assert "enable-linger" in logout.logout_warning(tmp_path)
    (tmp_path / "var/lib/systemd/linger/ada").mkdir(parents=True)
    assert logout.logout_warning(tmp_path) is None
    assert logout.scope_prefix(tmp_path)[:3] == ["/bin/systemd-run", "--user", "--scope"]
