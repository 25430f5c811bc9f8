"""Mail from the outbox, to a real SMTP server."""

import pytest

from support.gateway import config_for, eventually
from support.mail import MailServer
from tollway.gateway import clock
from tollway.gateway.alerts import mail as mailing
from tollway.gateway.store.outbox import add_mail

LINK = "https://gateway.example/console/sign-in?token=" + "s3cret" * 12


@pytest.fixture
def start(deploy, upstream, monkeypatch):
    return lambda server, *url, **keys: deploy(
        config_for(upstream) | {"mail": server.config(monkeypatch, *url, **keys)}
    )


def queue(deployment, to="a@example.com", subject="Sign in", text=LINK, **options):
    with deployment.transaction() as tx:
        add_mail(tx, to, subject, text, **options)


def waiting(deployment):
    with deployment.transaction() as tx:
        return tx.run("select * from outbox").fetchall()


@pytest.mark.both_stores
def test_mail_that_another_process_queued_is_sent_and_deleted(start, smtp):
    deployment = start(smtp)
    queue(deployment, subject="Für dich", text=f"Grüße\n.\n{LINK}")
    [mail] = smtp.wait()
    assert (mail.recipients, mail["subject"]) == (["a@example.com"], "Für dich")
    assert mail["from"] == "Tollway <billing@example.com>"
    assert mail.get_content().splitlines() == ["Grüße", ".", LINK]
    eventually(lambda: not waiting(deployment))


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_it_signs_in_over_tls(start, tls, scheme):
    context, authority = tls
    options = {"tls_context": context} if scheme == "smtp" else {"ssl_context": context}
    with MailServer(auth_require_tls=False, **options) as server:
        queue(start(server, f"{scheme}://me%40x:p%2Fw@127.0.0.1:{server.port}", ca_file=authority))
        assert server.wait()[0].was_encrypted
        assert server.logins == [("me@x", "p/w")]


@pytest.mark.parametrize("cause", ["offers no STARTTLS", "certificate is not trusted"])
def test_beyond_loopback_nothing_goes_without_trusted_tls(start, tls, monkeypatch, caplog, cause):
    monkeypatch.setattr(mailing, "is_local", lambda host: False)
    with MailServer(auth_require_tls=False, tls_context=tls[0] if "certificate" in cause else None) as server:
        queue(start(server, f"smtp://me:hunter2@127.0.0.1:{server.port}"))
        eventually(lambda: cause in caplog.text)
        assert not server.logins and not server.mails
    assert "hunter2" not in caplog.text and "s3cret" not in caplog.text


def test_no_text_can_add_a_header_or_a_recipient(start, smtp, caplog):
    deployment = start(smtp)
    for to in ("a@example.com\r\nBcc: b@example.com", "a@example.com, b@example.com", "nobody"):
        queue(deployment, to)
    queue(deployment, subject="Hi\r\nBcc: b@example.com")
    queue(deployment, subject="=?utf-8?q?Hi=0D=0ABcc:_b@example.com?=")
    eventually(lambda: not waiting(deployment))
    assert [(mail.recipients, mail["bcc"]) for mail in smtp.mails] == [(["a@example.com"], None)] * 2
    assert caplog.text.count("its recipient is not one address") == 3


def test_a_passing_refusal_is_retried_and_a_lasting_one_is_not(start, smtp, caplog, move_clock):
    deployment = start(smtp)
    smtp.refusals += ["550 No such user", "451 Try later"]
    queue(deployment, "gone@example.com")
    queue(deployment, "busy@example.com")
    eventually(lambda: "will be retried" in caplog.text)
    move_clock(6)
    eventually(lambda: not waiting(deployment))
    assert [mail.recipients for mail in smtp.mails] == [["busy@example.com"]]
    assert "gave up" in caplog.text


@pytest.mark.both_stores
def test_a_link_stays_out_of_backups_and_is_deleted_when_it_expires(
    deploy, upstream, tmp_path, move_clock, caplog
):
    deployment = deploy(config_for(upstream))
    queue(deployment, expires_at=clock.now() + 600)
    deployment.run("store", "backup", str(tmp_path / "copy"))
    assert b"s3cret" not in (tmp_path / "copy" / "tollway.db").read_bytes()
    assert waiting(deployment)
    move_clock(601)
    eventually(lambda: "gave up" in caplog.text)
    assert not waiting(deployment) and "s3cret" not in caplog.text
