// Loads a server-rendered preview for each `data-preview` section whenever its inputs change.
// `data-preview-inputs` lists the name prefixes of further inputs in the form that it depends on.

import { BACKGROUND_HEADERS, queryElements, getFormValues } from "./dom.js";

const DEBOUNCE_DELAY_MS = 200;

export function initPreviews() {
  for (const section of queryElements("[data-preview]", HTMLElement)) {
    let abortController = new AbortController();
    let timerId = 0;
    const namePrefixes = section.dataset.previewInputs?.split(" ") ?? [];
    section.closest("form")?.addEventListener("input", ({ target }) => {
      if (!(target instanceof Element)) return;
      const name = target.getAttribute("name") ?? "";
      if (!section.contains(target) && !namePrefixes.some((prefix) => name.startsWith(prefix))) return;
      abortController.abort();
      abortController = new AbortController();
      clearTimeout(timerId);
      timerId = setTimeout(loadPreview, DEBOUNCE_DELAY_MS, section, abortController.signal);
    });
    loadPreview(section, abortController.signal);
  }
}

/**
 * @param {HTMLElement} section
 * @param {AbortSignal} signal
 */
async function loadPreview(section, signal) {
  const form = section.closest("form");
  const output = section.querySelector("[data-preview-output]");
  if (!form || !output) return;
  try {
    const response = await fetch(section.dataset.preview ?? "", { method: "POST", body: getFormValues(form), headers: BACKGROUND_HEADERS, signal });
    if (!response.ok || response.redirected) throw new Error(response.statusText);
    output.innerHTML = await response.text();
    replaceInputNamesWithLabels(output, form);
  } catch {
    if (!signal.aborted) output.textContent = "The preview request failed.";
  }
}

/**
 * Replaces the input name at the start of each error message in `output` with that input's label in `form`.
 * @param {Element} output
 * @param {HTMLFormElement} form
 */
function replaceInputNamesWithLabels(output, form) {
  for (const error of queryElements(".error", HTMLElement, output)) {
    error.textContent = error.innerText.replace(/^\S+/, (name) => {
      return form.querySelector(`label[for="input-${CSS.escape(name)}"]`)?.textContent ?? name;
    });
  }
}
