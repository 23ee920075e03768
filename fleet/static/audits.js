// Makes a labeller's link, and shows it once.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches(".invite")) return;
  const fields = Object.fromEntries(new FormData(form));
  const answer = await act(form, "POST", { ...fields, trusted: Boolean(fields.trusted) });
  if (answer) showLink(fields.name ?? form.dataset.name, withoutLogin(new URL(`label/#${JSON.parse(answer).token}`, location.href)));
});

// Trust means that nobody checks them, which is no default for one who is shown the model's answers.
document.addEventListener("change", ({ target }) => {
  if (target.matches(".invite [name=job]") && target.value === "training") target.form.trusted.value = "";
});

function showLink(name, link) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.innerHTML = `<form method="dialog"><h2 class="name"></h2><input readonly aria-label="link">
    <small>It opens only their own tasks. Copy it now: it is not stored.</small>
    <a target="_blank">Open it in a new tab</a><button>Done</button></form>`;
  dialog.querySelector("h2").textContent = `The link of ${name}`;
  dialog.querySelector("input").value = dialog.querySelector("a").href = link;
  dialog.addEventListener("close", () => dialog.remove());
  dialog.showModal();
  dialog.querySelector("input").select();
}
