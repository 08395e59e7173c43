// Event handlers for buttons and inputs, configured by `data-` attributes in the templates.

import { queryElements, addDelegatedListener, getFormValues } from "./dom.js";

export function initControls() {
  addDelegatedListener("submit", "form", HTMLFormElement, guardSubmission);
  addDelegatedListener("click", "[data-copy]", HTMLElement, copyToClipboard);
  addDelegatedListener("click", "[data-preset]", HTMLButtonElement, applyPreset);
  addDelegatedListener("click", "[data-theme-switch]", HTMLElement, toggleTheme);
  addDelegatedListener("click", "[data-skip]", HTMLElement, () => document.querySelector("main")?.focus());
  addDelegatedListener("input", "[data-select-all]", HTMLInputElement, (checkbox) => {
    for (const row of getRowCheckboxes()) row.checked = checkbox.checked;
  });
  addDelegatedListener("keydown", "body", HTMLElement, (_, event) => {
    const searchInput = document.getElementById("q");
    const isTyping = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), textarea");
    if (event.key !== "/" || isTyping || !searchInput) return;
    event.preventDefault();
    searchInput.focus();
  });
  // The back/forward cache restores the previous DOM state, including `aria-busy`.
  addEventListener("pageshow", () => {
    for (const form of queryElements("[aria-busy]", HTMLFormElement)) form.removeAttribute("aria-busy");
    syncControls();
  });
  for (const name of ["input", "updated"]) document.addEventListener(name, syncControls);
  syncControls();
}

/**
 * Cancels `event` if `form` is already being submitted or the user declines its `data-confirm` prompt.
 * @param {HTMLFormElement} form
 * @param {SubmitEvent} event
 */
function guardSubmission(form, event) {
  const confirmationPrompt = form.dataset.confirm;
  if (form.hasAttribute("aria-busy") || (confirmationPrompt && !confirm(confirmationPrompt))) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (form.method === "post" || event.submitter?.hasAttribute("formmethod")) {
    form.setAttribute("aria-busy", "true");
  }
}

/** @returns {HTMLInputElement[]} */
function getRowCheckboxes() {
  return queryElements("input[form=selection]", HTMLInputElement);
}

/** Updates the selection controls, conditional sections, timestamp inputs and preset buttons from the input values. */
function syncControls() {
  syncSelectionControls();
  for (const form of document.forms) {
    const values = getFormValues(form);
    for (const section of queryElements("[data-shown-for]", HTMLElement, form)) {
      const conditions = [...new URLSearchParams(section.dataset.shownFor)];
      section.hidden = !conditions.some(([name, value]) => values.has(name, value));
    }
    for (const timestampInput of queryElements("[data-instant-of]", HTMLInputElement, form)) {
      timestampInput.value = String(Date.parse(values.get(timestampInput.dataset.instantOf ?? "") ?? "") || "");
    }
    for (const button of queryElements("[data-preset]", HTMLButtonElement, form)) {
      const preset = new URLSearchParams(button.dataset.preset);
      button.ariaPressed = String(getPolicyInputs(form).every((input) => getInputState(input) === getPresetState(input, preset)));
    }
  }
}

function syncSelectionControls() {
  const rows = getRowCheckboxes();
  const selectedCount = rows.filter((row) => row.checked).length;
  document.getElementById("selection")?.classList.toggle("in-use", selectedCount > 0);
  for (const output of queryElements("#selection output", HTMLOutputElement)) {
    const text = `${selectedCount || "None"} selected`;
    if (output.value !== text) output.value = text;
  }
  for (const control of queryElements("[data-needs-selection]", HTMLElement)) control.toggleAttribute("disabled", selectedCount === 0);
  for (const checkbox of queryElements("[data-select-all]", HTMLInputElement)) {
    checkbox.checked = selectedCount === rows.length;
    checkbox.indeterminate = selectedCount > 0 && selectedCount < rows.length;
  }
}

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Input */

/**
 * @param {HTMLFormElement} form
 * @returns {Input[]}
 */
function getPolicyInputs(form) {
  return [...form.querySelectorAll("[name^='retry.']")].filter(
    (input) => input instanceof HTMLInputElement || input instanceof HTMLSelectElement || input instanceof HTMLTextAreaElement,
  );
}

/**
 * @param {Input} input
 * @returns {string | boolean}
 */
function getInputState(input) {
  return input instanceof HTMLInputElement && input.type === "checkbox" ? input.checked : input.value;
}

/**
 * @param {Input} input
 * @param {URLSearchParams} preset
 * @returns {string | boolean}
 */
function getPresetState(input, preset) {
  if (input.type === "checkbox") return preset.has(input.name, input.value);
  return preset.get(input.name) ?? (input instanceof HTMLSelectElement ? input.options[0].value : "");
}

/** @param {HTMLButtonElement} button */
function applyPreset(button) {
  const preset = new URLSearchParams(button.dataset.preset);
  for (const input of button.form ? getPolicyInputs(button.form) : []) {
    const state = getPresetState(input, preset);
    Object.assign(input, typeof state === "boolean" ? { checked: state } : { value: state });
    if (state && input instanceof HTMLInputElement) input.closest("details")?.setAttribute("open", "");
  }
  button.dispatchEvent(new Event("input", { bubbles: true }));
}

/** @param {HTMLElement} button */
function copyToClipboard(button) {
  const sourceElement = button.previousElementSibling;
  if (!sourceElement) return;
  getSelection()?.selectAllChildren(sourceElement);
  // `navigator.clipboard` is unavailable on a page served without TLS.
  if (!document.execCommand("copy")) return;
  getSelection()?.removeAllRanges();
  const label = button.textContent;
  button.textContent = "Copied";
  if (label !== "Copied") setTimeout(() => (button.textContent = label), 1500);
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme === "system" ? matchMedia("(prefers-color-scheme: dark)").matches : dataset.theme === "dark";
  dataset.theme = isDark ? "light" : "dark";
  document.cookie = `harrier_theme=${dataset.theme}; path=/; max-age=31536000; samesite=lax`;
}
