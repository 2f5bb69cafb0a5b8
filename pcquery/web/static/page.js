// What a person's clicks and keys do. A form's `data-then` names what follows once the server has taken it.

import { after, fill, load, loadAll, say } from "./parts.js";
import { request } from "./requests.js";

const TYPING_PAUSE = 150; // milliseconds
const [rule, preview, value, list] = ["rule", "preview", "value", "list"].map((id) => document.getElementById(id));
const submitted = new WeakSet(); // the forms that wait for the server
let posts = Promise.resolve();
let learning = null;
let isStale = false;
let typing;

/** Bring the rule up to date. The steps that come while it learns share the next learning. */
function learn() {
  isStale = true;
  learning ??= (async () => {
    rule.ariaBusy = "true";
    while (isStale) {
      isStale = false;
      try {
        const html = await (await request(rule.dataset.learn, { method: "POST" })).text();
        if (fill(rule, html)) loadAll("[data-on~=rule], [data-src]:has([data-waiting])");
      } catch (error) {
        say(rule, error.message);
      }
    }
    rule.ariaBusy = "false";
    learning = null;
  })();
}

function stepped() {
  learn();
  return after("step");
}

const THEN = {
  go: (address) => location.assign(address),
  step: stepped,
  undo: () => Promise.all([stepped(), after("undo")]),
  list: (_, form) => (form.reset(), THEN.undo()),
  keep: () => (preview.close(), stepped()),
  preview(html) {
    value.close();
    fill(preview, html);
    preview.showModal();
  },
  async change(sentence, form) {
    const part = form.closest("[data-src]");
    if (rule) await Promise.all([stepped(), learning]);
    await after("change");
    say(part.querySelector("[data-then=change]:not([data-confirm])") ?? part, sentence, false);
  },
};

/** Post a form. Steps go one after the other, so that the server stores them in the order of the clicks. */
async function post(form, body) {
  const send = async () => (await request(form.getAttribute("action"), { method: "POST", body })).text();
  say(form, "");
  try {
    const answer = form.dataset.then === "step" ? (posts = posts.then(send, send)) : send();
    await THEN[form.dataset.then](await answer, form);
    return true;
  } catch (error) {
    say(form, error.message);
    return false;
  }
}

function look(form) {
  load(document.getElementById(form.dataset.loads), `${form.action}&${new URLSearchParams(new FormData(form))}`);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") === "dialog") return;
  event.preventDefault();
  if (form.dataset.loads) return look(form);
  if (submitted.has(form) || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  submitted.add(form);
  await post(form, new FormData(form, event.submitter));
  submitted.delete(form);
});

document.addEventListener("input", async ({ target }) => {
  if (target.form?.dataset.loads) {
    clearTimeout(typing);
    typing = setTimeout(look, TYPING_PAUSE, target.form);
  } else if (target.dataset.tick) {
    const [body, isTicked] = [new FormData(target.form), target.checked];
    const show = (state) => {
      for (const box of document.querySelectorAll("[data-tick]")) {
        if (box.dataset.tick === target.dataset.tick) box.checked = state;
      }
    };
    body.set("kind", isTicked ? "tick" : "untick");
    show(isTicked);
    if (!(await post(target.form, body))) show(!isTicked);
  }
});

document.addEventListener("click", async (event) => {
  const control = event.target.closest("button, a[download]");
  const data = control?.dataset ?? {};
  try {
    if (data.load) {
      const part = control.closest("[data-src]");
      await load(part, data.load);
      if ("pages" in data && part.getBoundingClientRect().top < 0) part.scrollIntoView();
    } else if (data.column) {
      const form = value.querySelector("form");
      for (const name of ["column", "value"]) form.elements[name].value = data[name];
      value.querySelector("h2").textContent = `${control.textContent}, in ${data.column}`;
      say(form, "");
      value.showModal();
    } else if (data.copy) {
      await navigator.clipboard.writeText(document.getElementById(data.copy).textContent);
      say(control.parentElement, "Copied.", false);
    } else if (control?.download) {
      event.preventDefault();
      say(control.parentElement, "");
      await learning;
      const href = URL.createObjectURL(await (await request(control.href)).blob());
      Object.assign(document.createElement("a"), { href, download: control.download }).click();
      setTimeout(URL.revokeObjectURL, 60_000, href);
    }
  } catch (error) {
    say(control.parentElement, error.message);
  }
});

// A key answers the row that is asked about, or else the row that has the focus.
document.addEventListener("keydown", (event) => {
  const isForElsewhere = event.target.closest("input, textarea, select, dialog");
  if (isForElsewhere || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const row = document.querySelector(".asked") ?? event.target.closest(".row");
  row?.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});

if (list) {
  document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    list.elements.file.files = event.dataTransfer.files;
    list.requestSubmit();
  });
}

// Another tab may have taken steps meanwhile.
document.addEventListener("visibilitychange", () => !document.hidden && rule && THEN.undo());

loadAll("[data-src]:not(#rule)");
if (rule) load(rule).then(learn);
