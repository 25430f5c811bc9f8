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

// A filter's values go into the URL, and so into the history and proxies' logs. A key's start finds it too.
for (const form of document.querySelectorAll("form:not([method=post])")) {
  form.addEventListener("submit", () => {
    for (const input of form.querySelectorAll("input:not([type=file])")) {
      input.value = input.value.match(/sk-tw-[0-9a-f]{6}/)?.[0] ?? input.value;
    }
  });
}

for (const picker of document.querySelectorAll("[data-read-into]")) {
  const box = picker.form.elements[picker.dataset.readInto];
  const complain = (message) => {
    picker.setCustomValidity(message);
    picker.reportValidity();
  };
  box.addEventListener("input", () => complain(""));
  picker.addEventListener("change", async () => {
    const [file] = picker.files;
    complain("");
    if (!file) return;
    if (file.size > 2 ** 20) return complain("This file is over 1 MiB. Split it, or run tollway keys import.");
    try {
      box.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    } catch {
      complain("This file is not UTF-8 text. Save it as UTF-8.");
    }
  });
}

// A form that finds its session ended is filled in again after signing in. No field that may hold a key is kept.
const NOT_KEPT = ["csrf_token", "nonce", "find", "export"];
const keptFields = (form) =>
  [...form.querySelectorAll("input[name], select[name]")].filter((field) => !NOT_KEPT.includes(field.name));
const signedForms = [...document.querySelectorAll("form:has([name=csrf_token])")];
for (const form of signedForms) {
  form.addEventListener("submit", () => {
    const sent = keptFields(form).filter((field) => field.type !== "checkbox" || field.checked);
    sessionStorage.sent = JSON.stringify({ action: form.action, values: sent.map(({ name, value }) => [name, value]) });
  });
}
if (sessionStorage.sent && document.querySelector("[data-unsent]")) sessionStorage.unsent = sessionStorage.sent;
sessionStorage.removeItem("sent");
if (sessionStorage.unsent && signedForms.length) {
  const { action, values } = JSON.parse(sessionStorage.unsent);
  sessionStorage.removeItem("unsent");
  const form = signedForms.find((each) => each.action === action);
  if (form && values.length) {
    const typed = new URLSearchParams(values);
    for (const field of keptFields(form)) {
      if (field.type === "checkbox") field.checked = typed.getAll(field.name).includes(field.value);
      else field.value = typed.get(field.name) ?? field.value;
    }
    const note = Object.assign(document.createElement("p"), { className: "alert warn fault", role: "alert", tabIndex: -1 });
    note.textContent = "This was not sent, since your session had ended. Check it, and send it again.";
    form.prepend(note);
    note.focus();
  }
}
