// Handles drag and drop of files, and uploads a release's file with a progress bar.

import { BACKGROUND_HEADERS, queryElements, addDelegatedListener, updateContent, getFormValues } from "./dom.js";

/** @type {Map<string, string>} The last value derived from a filename, by input name. */
const suggestedValues = new Map();

export function initUploads() {
  addDelegatedListener("dragover", ".drop", HTMLElement, (dropZone, event) => {
    event.preventDefault();
    dropZone.classList.add("over");
  });
  addDelegatedListener("dragleave", ".drop", HTMLElement, (dropZone) => dropZone.classList.remove("over"));
  addDelegatedListener("drop", ".drop", HTMLElement, (dropZone, event) => {
    event.preventDefault();
    dropZone.classList.remove("over");
    const [input] = queryElements("input", HTMLInputElement, dropZone);
    if (event.dataTransfer?.files.length !== 1) return;
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  });
  addDelegatedListener("change", "[data-upload] [type=file]", HTMLInputElement, suggestNameAndVersion);
  addDelegatedListener("submit", "[data-upload]", HTMLFormElement, async (form, event) => {
    event.preventDefault();
    const [statusOutput] = queryElements("output", HTMLOutputElement, form);
    await uploadRelease(form).catch(() => {
      statusOutput.parentElement?.removeAttribute("hidden");
      statusOutput.value = "The upload was interrupted, or the file exceeds the server's size limit. No release was created.";
      form.removeAttribute("aria-busy");
    });
  });
}

/**
 * Fills the `name` and `version` inputs from a filename such as `os-2.4.1.swu`, unless the user has edited them.
 * @param {HTMLInputElement} input
 */
function suggestNameAndVersion(input) {
  const filenameParts = input.files?.[0]?.name.match(/^(?<name>.+?)[-_]v?(?<version>\d+(\.\d+)+.*?)(\.tar)?\.[a-z]\w*$/i)?.groups;
  if (!filenameParts) return;
  for (const field of queryElements("[name=name], [name=version]", HTMLInputElement)) {
    if (["", suggestedValues.get(field.name)].includes(field.value)) field.value = filenameParts[field.name];
    suggestedValues.set(field.name, filenameParts[field.name]);
  }
}

/** @param {HTMLFormElement} form */
async function uploadRelease(form) {
  const values = getFormValues(form);
  const validationResponse = await fetch(form.action, { method: "POST", body: values, headers: BACKGROUND_HEADERS });
  if (validationResponse.redirected) return location.assign(validationResponse.url);
  if (!validationResponse.ok) return showFormErrors(await validationResponse.text());
  const uploadRequest = await sendFile(form, `${form.dataset.upload}?${values}`);
  if (uploadRequest.status >= 400) showFormErrors(uploadRequest.responseText);
  else location.assign(uploadRequest.responseURL);
}

/**
 * Patches the page with the error response `html`, which preserves the file input's selection.
 * @param {string} html
 */
function showFormErrors(html) {
  if (!html.includes('id="content"')) throw new Error("the response has no #content element");
  updateContent(html);
  queryElements("[aria-invalid]", HTMLElement)[0]?.focus();
}

/**
 * Posts the file in `form` to `url`. Uses `XMLHttpRequest`, because `fetch` has no upload progress events.
 * @param {HTMLFormElement} form
 * @param {string} url
 * @returns {Promise<XMLHttpRequest>}
 */
function sendFile(form, url) {
  const [[input], [progressBar], [statusOutput]] = [
    queryElements("[type=file]", HTMLInputElement, form),
    queryElements("progress", HTMLProgressElement, form),
    queryElements("output", HTMLOutputElement, form),
  ];
  const body = new FormData();
  body.append("file", input.files?.[0] ?? "");
  const request = new XMLHttpRequest();
  progressBar.parentElement?.removeAttribute("hidden");
  request.upload.onprogress = ({ loaded, total }) => {
    progressBar.value = loaded / total;
    statusOutput.value = loaded < total ? `${Math.floor(100 * progressBar.value)}%` : "Checking…";
  };
  return new Promise((resolve, reject) => {
    request.onload = () => resolve(request);
    request.onerror = reject;
    request.open("POST", url);
    for (const [name, value] of Object.entries(BACKGROUND_HEADERS)) request.setRequestHeader(name, value);
    request.send(body);
  });
}
