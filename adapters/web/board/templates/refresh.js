const main = document.querySelector("[data-refresh]");
const lost = document.getElementById("lost");
const pause = 1000 * main?.dataset.refresh;
let updated = new Date();

function alarm(reason) {
  lost.textContent = `⚠ THIS PAGE IS FROZEN: ${reason}. It last changed at ${updated.toLocaleTimeString()}.`;
  lost.hidden = false;
}

// Keeps what someone is typing, and their place on the page.
function renew(part, fresh) {
  const focused = document.activeElement;
  if (part.innerHTML === fresh.innerHTML) return;
  const typed = new Map();
  const key = (input) => `${input.form.querySelector("button").id} ${input.name}`;
  for (const input of part.querySelectorAll("input:not([type=hidden])")) {
    if (input.value !== input.defaultValue || input === focused) typed.set(key(input), input);
  }
  const link = part.contains(focused) && focused.getAttribute("href");
  part.replaceChildren(...fresh.childNodes);
  for (const input of part.querySelectorAll("input:not([type=hidden])")) {
    if (typed.has(key(input))) input.replaceWith(typed.get(key(input)));
  }
  const again = link ? [...part.querySelectorAll("a")].findLast((each) => each.getAttribute("href") === link) : null;
  (again ?? (focused.isConnected ? focused : document.getElementById(focused.id)))?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (response.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) renew(part, page.getElementById(part.id));
      updated = new Date();
      lost.hidden = true;
    } else {
      alarm(response.status === 401 ? "the sign-in has ended, so reload it" : `the server answers ${response.status}`);
    }
  } catch {
    alarm("the server cannot be reached");
  }
  setTimeout(refresh, pause);
}

if (main) setTimeout(refresh, pause);
