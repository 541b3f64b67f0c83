// Fetches the page again now and then, and swaps in each part that is marked `data-live`.
const main = document.querySelector("[data-refresh]");
const frozenBanner = document.getElementById("lost");
const refreshMilliseconds = 1000 * main?.dataset.refresh;
const visibleInputs = "input:not([type=hidden])";
let lastUpdate = new Date();

function showFrozen(reason) {
  frozenBanner.textContent = `⚠ THIS PAGE IS FROZEN: ${reason}. It last changed at ${lastUpdate.toLocaleTimeString()}.`;
  frozenBanner.hidden = false;
}

// Two forms may have inputs of one name, so each is told apart by its form's button.
function inputKey(input) {
  return `${input.form.querySelector("button").id} ${input.name}`;
}

// Replaces a part's content, and keeps what someone is typing and their place on the page.
function replacePart(part, freshPart) {
  if (part.innerHTML === freshPart.innerHTML) return;
  const focused = document.activeElement;
  const focusedLink = part.contains(focused) && focused.getAttribute("href");
  const typedInputs = new Map();
  for (const input of part.querySelectorAll(visibleInputs)) {
    if (input.value !== input.defaultValue || input === focused) typedInputs.set(inputKey(input), input);
  }

  part.replaceChildren(...freshPart.childNodes);

  for (const input of part.querySelectorAll(visibleInputs)) {
    const typed = typedInputs.get(inputKey(input));
    if (typed) input.replaceWith(typed);
  }
  const links = focusedLink ? [...part.querySelectorAll("a")] : [];
  const sameLink = links.findLast((link) => link.getAttribute("href") === focusedLink);
  const sameElement = focused.isConnected ? focused : document.getElementById(focused.id);
  (sameLink ?? sameElement)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (response.ok) {
      const freshPage = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) replacePart(part, freshPage.getElementById(part.id));
      lastUpdate = new Date();
      frozenBanner.hidden = true;
    } else if (response.status === 401) {
      showFrozen("the sign-in has ended, so reload it");
    } else {
      showFrozen(`the server answers ${response.status}`);
    }
  } catch {
    showFrozen("the server cannot be reached");
  }
  setTimeout(refresh, refreshMilliseconds);
}

if (main) setTimeout(refresh, refreshMilliseconds);
