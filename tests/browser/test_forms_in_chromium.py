"""What the operator's forms need JavaScript for."""

from playwright.sync_api import expect

from support.console import operator_of


def sign_in(page, operator):
    page.get_by_label("API key").fill(operator.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_a_top_up_is_filled_in_again_after_its_session_has_ended(gateway, page):
    operator = operator_of(gateway.deployment)
    page.goto(f"{gateway.url}/console/teams/{gateway.team}")
    sign_in(page, operator)
    page.get_by_label("Amount in dollars").fill("55")
    page.context.clear_cookies()
    page.get_by_role("button", name="Add credit").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing changed")
    page.wait_for_load_state()
    sign_in(page, operator)
    expect(page.get_by_role("alert")).to_contain_text("This was not sent")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.get_by_role("button", name="Add credit").click()
    expect(page.locator(".tile").first).to_contain_text("$155.00")


def test_keys_are_imported_from_a_file_and_no_filter_puts_a_key_in_the_url(gateway, page):
    page.goto(f"{gateway.url}/console/teams")
    sign_in(page, operator_of(gateway.deployment))
    page.wait_for_load_state()
    export = f"token,team_alias\r\n{'a' * 64},{gateway.team}\r\n".encode("utf-8-sig")
    page.get_by_label("File").set_input_files({"name": "keys.csv", "mimeType": "text/csv", "buffer": export})
    expect(page.get_by_label("Or paste CSV")).not_to_have_value("")
    page.get_by_role("button", name="Import keys").click()
    expect(page.get_by_role("status")).to_contain_text("Keys added: 1.")

    page.goto(f"{gateway.url}/console/people")
    page.get_by_role("searchbox").fill(gateway.key)
    page.keyboard.press("Enter")
    page.wait_for_url(f"**find={gateway.key[:12]}")
