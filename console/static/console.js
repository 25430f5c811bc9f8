for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const code = button.closest("figure").querySelector("code");
    getSelection().selectAllChildren(code);
    // Plain HTTP has no clipboard, except on loopback. The text is then left selected.
    await navigator.clipboard?.writeText(code.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
}

for (const button of document.querySelectorAll("[data-confirm]")) {
  button.addEventListener("click", (event) => confirm(button.dataset.confirm) || event.preventDefault());
}

// The page that shows a new key answers a form. Reloading it must not make another.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

// What the playground keeps in this tab belongs to one session. Any page of another, or of none, erases it.
try {
  const session = document.querySelector("[name=csrf_token]")?.value;
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith("playground:") && name !== `playground:${session}`) sessionStorage.removeItem(name);
  }
} catch {
  // The browser forbids storage, so nothing was kept.
}

// On a phone the tabs scroll sideways.
const tab = document.querySelector("nav [aria-current=page]");
tab?.parentElement.scrollTo({ left: tab.offsetLeft - innerWidth / 3 });

// A sign-in link has its token in the fragment, which is then kept out of the history.
const link = document.querySelector("[data-link]");
const takeToken = () => {
  if (!link || location.hash.length < 20) return;
  link.querySelector("input").value = location.hash.slice(1);
  link.hidden = true;
  history.replaceState(null, "", location.pathname);
};
takeToken();
addEventListener("hashchange", takeToken);
