// Keeps the page as the collector renders its address, and sends its forms to the API.
const REFRESH_MILLISECONDS = 10_000;
const CHANGING_MILLISECONDS = 1000;
const CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
let renewal = null;

// fetch refuses an address with a password in it, which is how a wall display logs in.
function withoutLogin(address) {
  return Object.assign(new URL(address), { username: "", password: "" });
}

// Gives the answer's text, or throws an error that says why there is none.
async function askCollector(address, options) {
  let response, text;
  try {
    const signal = AbortSignal.timeout(REFRESH_MILLISECONDS);
    response = await fetch(withoutLogin(address), { ...options, signal, headers: { "X-Requested-With": "fetch" } });
    text = await response.text();
  } catch {
    throw new Error("The collector does not answer.");
  }
  if (response.ok || (options?.method === "DELETE" && response.status === 404)) return text; // it is gone already
  if (response.status === 401) throw new Error("The collector asks for another token: reload the page to log in.");
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error((isJson && JSON.parse(text).detail) || `The request was refused with HTTP status ${response.status}.`);
}

function announce(id, text) {
  const banner = document.getElementById(id);
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time")) time.textContent = CLOCK.format(new Date(time.dateTime));
}

// What the reader has opened or is sending, and has entered there, is not the collector's to change.
function isTheReaders(attribute, element) {
  return ["open", "aria-disabled"].includes(attribute) || (["value", "selected"].includes(attribute) && element.closest(".menu[open]") !== null);
}

async function refresh() {
  const own = (renewal = askCollector(location.href));
  const answer = await own.catch((error) => error);
  if (own !== renewal) return; // a later one may be of another address
  renewal = null;
  announce("offline", answer instanceof Error ? `${answer.message} What this page shows is out of date.` : "");
  if (answer instanceof Error) return;
  const page = new DOMParser().parseFromString(answer, "text/html");
  showLocalTimes(page);
  document.title = page.title;
  Idiomorph.morph(document.querySelector("main"), page.querySelector("main"), {
    callbacks: {
      beforeNodeMorphed: (node) => !node.hasAttribute?.("data-keep"),
      beforeAttributeUpdated: (attribute, element) => !isTheReaders(attribute, element),
    },
  });
  document.dispatchEvent(new Event("refreshed"));
}

const refreshIfIdle = () => document.hidden || renewal || refresh();
document.addEventListener("DOMContentLoaded", () => showLocalTimes(document));
setInterval(refreshIfIdle, REFRESH_MILLISECONDS);
setInterval(() => document.querySelector("[data-changing]") && refreshIfIdle(), CHANGING_MILLISECONDS);
document.addEventListener("visibilitychange", refreshIfIdle);
addEventListener("popstate", refresh);
addEventListener("pageshow", ({ persisted }) => persisted && refresh());

// A filter goes into the address at once. All the letters of one search are one step back.
document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches(".filters")) return;
  const address = new URL(document.URL);
  address.search = new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value));
  const typing = target.type === "search";
  history[typing && history.state?.typing ? "replaceState" : "pushState"]({ typing }, "", address);
  refresh();
});

function closeMenu(menu) {
  if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
  menu.open = false;
}

document.addEventListener("keydown", ({ key }) => key === "Escape" && document.querySelectorAll(".menu[open]").forEach(closeMenu));

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) if (!menu.contains(event.target)) closeMenu(menu);
  // The second half of a double click would land on what has taken the button's place, such as its undoing.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

// Sends a form's request once, after its question if it has one. Gives the answer's text, or null.
async function act(form, method, fields) {
  const button = form.querySelector("button");
  if (button.ariaDisabled || (form.dataset.confirm && !confirm(form.dataset.confirm))) return null;
  button.ariaDisabled = true; // `disabled` would drop the focus
  announce("failure", "");
  try {
    const text = await askCollector(form.action, { method, body: JSON.stringify(fields) });
    if (form.closest(".menu")) closeMenu(form.closest(".menu"));
    await refresh();
    return text;
  } catch (error) {
    announce("failure", `That did not work. ${error.message}`);
    return null;
  } finally {
    button.ariaDisabled = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "dialog") event.preventDefault();
  const { method, body } = form.dataset;
  if (!method) return;
  const fields = body && JSON.parse(body);
  for (const { name, value, dataset } of form.querySelectorAll("[name]")) fields[name] = "number" in dataset ? Number(value) : value;
  act(form, method, fields);
});
