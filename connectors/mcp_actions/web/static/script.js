// What the pages add to plain forms and links. Each behaviour is asked for by a data- attribute.

const POLL_MS = 2000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// The CSRF token arrives once, after signing in. Unlike a cookie, storage is closed to the other
// ports of this host, so no page holds the token: whoever has only the cookie can change nothing.
if (location.hash.startsWith("#csrf=")) {
  localStorage.csrf = location.hash.slice("#csrf=".length);
  history.replaceState(null, "", location.pathname);
}
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method === "post") formData.set("csrf", localStorage.csrf);
});

// Times are sent in UTC, and shown in the reader's own zone.
function showTimes(root) {
  for (const time of all("time", root)) {
    const moment = new Date(time.dateTime);
    time.title = moment.toLocaleString();
    if ("clock" in time.dataset) {
      const today = moment.toDateString() === new Date().toDateString();
      const day = today ? {} : { month: "short", day: "numeric" };
      time.textContent = moment.toLocaleString([], {
        ...day, hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
      });
    }
  }
}

function confirmFirst(form, button) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = button.dataset.confirm;
  dialog.querySelector("[value=yes]").textContent = button.dataset.yes;
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "yes") return;
    delete button.dataset.confirm;
    form.requestSubmit(button);
  };
  dialog.showModal();
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post" || !button || form.target) return;
  if ([...form.elements].some((control) => control.ariaBusy)) {
    event.preventDefault(); // a second click must not send it again
  } else if (button.dataset.confirm) {
    event.preventDefault();
    confirmFirst(form, button);
  } else {
    button.setAttribute("aria-busy", "true");
    remember(button);
  }
});

// A control with an id changes something in place, so the next page carries on from it.
function remember(control) {
  sessionStorage.place = JSON.stringify([location.pathname, scrollY, control.id]);
}

addEventListener("pageshow", () => {
  for (const button of all("[aria-busy]")) button.removeAttribute("aria-busy");
  const [path, top, id] = JSON.parse(sessionStorage.place ?? "[]");
  delete sessionStorage.place;
  const mistake = document.querySelector("[aria-invalid=true]");
  if (mistake) {
    mistake.closest("details")?.setAttribute("open", "");
    mistake.focus();
  } else if (id && path === location.pathname && !document.querySelector("[role=alert]")) {
    scrollTo(0, top);
    document.getElementById(id)?.focus({ preventScroll: true });
  }
});

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if ("addRow" in button.dataset) {
    const template = button.closest("fieldset").querySelector("template");
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input").focus();
  } else if ("removeRow" in button.dataset) {
    button.closest("fieldset").querySelector("[data-add-row]").focus();
    button.parentElement.remove();
  } else if ("copy" in button.dataset) {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text); // plain http off loopback has no clipboard
    await navigator.clipboard?.writeText(text.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-filter]") && target.matches("select, [type=checkbox]")) {
    remember(target);
    target.form.requestSubmit();
  }
  if (target.matches(".pair select")) {
    const [value, secret] = [target.nextElementSibling, target.value === "secret"];
    value.dataset.held ??= value.placeholder;
    value.placeholder = secret ? value.dataset.held : "Value";
    value.type = secret ? "password" : "text";
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
  }
});

async function fetchPage(address) {
  const answer = await fetch(address, { headers: { "X-Background": "1" } });
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  showTimes(page);
  return page;
}

// Items never move while someone may be aiming at a button: new ones go last, and those that
// were answered elsewhere stay in place, greyed out.
function mergeItems(list, fresh) {
  const waiting = all("[data-item]", fresh);
  const ids = new Set(waiting.map((item) => item.id));
  for (const item of all("[data-item]", list)) {
    item.inert = !ids.has(item.id);
    item.classList.toggle("gone", item.inert);
  }
  for (const item of waiting.filter(({ id }) => !document.getElementById(id))) {
    list.querySelector("[data-nothing]")?.remove();
    list.append(item);
  }
}

async function keepUp() {
  const list = document.querySelector("[data-live]");
  const badge = document.getElementById("waiting");
  if (!badge || document.hidden) return;
  const fresh = await fetchPage(list ? location.href : "/inbox/count");
  badge.replaceWith(fresh.getElementById("waiting"));
  if (list) mergeItems(list, fresh);
}

// A sign-in ends in another tab. Pages that show its state are out of date from then on.
const signIns = new BroadcastChannel("sign-in");
if (document.querySelector("[data-signed-in]")) signIns.postMessage(null);
if (document.querySelector("[data-shows-sign-in]")) signIns.onmessage = () => location.reload();

const onward = document.querySelector("[data-follow]");
if (onward) location.replace(onward.href);

showTimes(document);
(function poll() {
  // The server may be restarting: the next round tries again.
  setTimeout(() => keepUp().catch(() => {}).then(poll), POLL_MS);
})();
