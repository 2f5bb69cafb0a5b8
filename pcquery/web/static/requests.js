// Talk to the server. Work that takes long shows its stage, and can be cancelled.

const PATIENCE = 500; // milliseconds before progress is shown, and between two looks at it
const progress = document.getElementById("progress");
const running = new Map(); // the time at which each piece of work began, by its name

const workAddress = (path) => `/work/${path}${location.search}`;

/** Return the server's response, or throw its sentence. */
export async function request(address, options = {}) {
  const name = crypto.randomUUID();
  running.set(name, Date.now());
  try {
    const response = await fetch(address, { ...options, headers: { "X-Work": name } }).catch(() => {
      throw new Error("pcquery no longer answers. Start pcquery ui again; your ticks and answers are kept.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  } finally {
    running.delete(name);
    if (!running.size) progress.hidden = true;
  }
}

async function watch() {
  const slow = [...running].filter(([, since]) => Date.now() - since > PATIENCE).map(([name]) => name);
  progress.hidden = !slow.length;
  if (slow.length) {
    // An open dialog makes all that lies outside it inert.
    const place = document.querySelector("dialog[open]") ?? document.querySelector("main");
    if (progress.parentElement !== place) place.append(progress);
    const stage = await fetch(workAddress(slow[0])).then((response) => response.json()).catch(() => null);
    progress.querySelector("span").textContent = `${stage ?? "Working"}…`;
  }
  setTimeout(watch, PATIENCE);
}

progress.querySelector("button").addEventListener("click", () => {
  for (const name of running.keys()) fetch(workAddress(`${name}/cancel`), { method: "POST" });
});
watch();
