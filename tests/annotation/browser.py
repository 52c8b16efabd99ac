"""Drive Label Studio's editor in Chromium."""

# Returns a word's left x, right x and vertical centre, in viewport coordinates.
WORD_EDGES_SCRIPT = """(element, word) => {
    const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (!nodes.nextNode().data.includes(word));
    const range = document.createRange(), start = nodes.currentNode.data.indexOf(word);
    range.setStart(nodes.currentNode, start);
    range.setEnd(nodes.currentNode, start + word.length);
    const box = range.getBoundingClientRect();
    return [box.left + 1, box.right - 1, (box.top + box.bottom) / 2];
}"""


def sign_in(browser, credentials):
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(60_000)
    page.route("**/heidi-tips*/**", lambda route: route.abort())  # the server would call GitHub
    page.route("**/heidi-tips*", lambda route: route.abort())
    page.goto(f"{credentials.url}/user/login/")
    page.fill("[name=email]", credentials.email)
    page.fill("[name=password]", credentials.password)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")
    return page


def submit_annotation(page, keys):
    with page.expect_response(
        lambda response: "/annotations" in response.url and response.request.method == "POST"
    ):
        page.keyboard.press(keys)
