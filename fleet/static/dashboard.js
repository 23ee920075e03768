// Keeps the page current, and sends its forms to the API.
const REFRESH_MILLISECONDS = 10_000;
const CHANGING_MILLISECONDS = 1000;

async function refresh() {
  let page = null;
  try {
    const response = await fetch(withoutLogin(location.href), { signal: AbortSignal.timeout(REFRESH_MILLISECONDS) });
    if (response.ok) page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The banner says so.
  }
  document.getElementById("offline").hidden = page !== null;
  if (!page) return;
  const inUse = document.querySelector(".menu[open]") || document.activeElement.closest("#heading");
  page.querySelector("details.card")?.toggleAttribute("open", document.querySelector("details.card").open);
  for (const id of inUse ? ["content"] : ["heading", "content"]) {
    document.getElementById(id).replaceWith(page.getElementById(id));
  }
  document.dispatchEvent(new Event("refreshed"));
}

// fetch refuses an address with a password in it, which is how a wall display logs in.
function withoutLogin(address) {
  return Object.assign(new URL(address), { username: "", password: "" });
}

setInterval(() => document.hidden || refresh(), REFRESH_MILLISECONDS);
setInterval(() => document.querySelector("[data-changing]") && refresh(), CHANGING_MILLISECONDS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

document.addEventListener("change", ({ target }) => target.closest(".filters")?.submit());

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { method, body, then, confirm: question } = form.dataset;
  if (!method) return;
  event.preventDefault();
  if (question && !confirm(question)) return;
  const fields = body && JSON.parse(body);
  for (const { name, value, dataset } of form.querySelectorAll("[name]")) fields[name] = "number" in dataset ? Number(value) : value;
  try {
    const response = await fetch(withoutLogin(form.action), { method, body: JSON.stringify(fields) });
    if (!response.ok) throw new Error(await response.text());
    then ? location.assign(then) : location.reload();
  } catch (error) {
    alert(`That did not work: ${error.message}`);
  }
});
