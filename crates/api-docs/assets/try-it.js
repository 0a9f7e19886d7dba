// Sends an operation's form to the page's own origin, and shows the answer as text.
"use strict";
{
  const MAX_SHOWN_BYTES = 1 << 20;
  const page = document.querySelector(".api-docs");
  const element = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });
  const valueOf = (control) =>
    control.type === "checkbox" ? (control.checked ? "on" : "") : (control.files?.[0] ?? control.value);

  page.querySelectorAll("[data-needs-script]").forEach((part) => (part.hidden = false));

  const credentials = new Map();
  for (const control of page.querySelectorAll("[data-scheme]")) {
    const key = `api-docs ${location.pathname.replace(/\/$/, "")} ${control.dataset.scheme}`;
    credentials.set(control.dataset.scheme, control);
    control[control.type === "checkbox" ? "checked" : "value"] = sessionStorage.getItem(key) ?? "";
    control.addEventListener("input", () => sessionStorage.setItem(key, valueOf(control)));
  }

  // The first way to authenticate that the operation lists, and that is filled in.
  const credentialsFor = (form) =>
    JSON.parse(form.dataset.schemes)
      .map((names) => names.map((name) => credentials.get(name)))
      .find((controls) => controls.length > 0 && controls.every(valueOf)) ?? [];

  // Only a server's path counts. One of this origin is preferred.
  function basePath(form) {
    const servers = JSON.parse(form.dataset.servers).flatMap((url) => URL.parse(url, location.origin) ?? []);
    const server = servers.find(({ origin }) => origin === location.origin) ?? servers[0];
    return server?.pathname.replace(/\/$/, "") ?? "";
  }

  function requestFrom(form, signal) {
    const { method, mediaType = "" } = form.dataset;
    const [query, headers] = [new URLSearchParams(), new Headers()];
    const fields = mediaType.startsWith("multipart/") ? new FormData() : new URLSearchParams();
    let [path, body, browserCredentials] = [form.dataset.path, undefined, "omit"];

    for (const control of [...form.querySelectorAll("[data-in]"), ...credentialsFor(form)]) {
      const { in: place, name, prefix = "", repeated, scheme } = control.dataset;
      const value = scheme ? valueOf(control).trim() : valueOf(control);
      if (value === "") continue;
      const values = control.files ? [...control.files] : repeated === undefined ? [value] : value.split(",").map((item) => item.trim());
      if (place === "path") {
        const encoded = encodeURIComponent(value);
        path = path.replaceAll(`{${name}}`, encoded).replaceAll(`{*${name}}`, encoded.replaceAll("%2F", "/"));
      } else if (place === "query") values.forEach((item) => query.append(name, item));
      else if (place === "form") values.forEach((item) => (body = fields).append(name, item));
      else if (place === "header") headers.set(name, prefix + (value.startsWith(prefix) ? value.slice(prefix.length) : value));
      else if (place === "basic") headers.set(name, prefix + btoa(String.fromCharCode(...new TextEncoder().encode(value))));
      else if (place === "browser") browserCredentials = "same-origin";
      else if (place === "body") {
        body = value;
        headers.set("content-type", mediaType.includes("*") ? value.type || "application/octet-stream" : mediaType);
      }
    }

    // The browser would resolve it, and send the credential to another route.
    if (path.split("/").some((segment) => segment === "." || segment === "..")) throw new Error("a path cannot hold . or ..");
    const url = new URL(location.origin);
    Object.assign(url, { pathname: basePath(form) + path, search: query });
    const options = { headers, body, signal, credentials: browserCredentials, cache: "no-store", mode: "same-origin" };
    return new Request(url, { method: method.toUpperCase(), ...options });
  }

  // Token by token, since parsing would round large numbers.
  function indented(json) {
    let depth = 0;
    const line = (step) => "\n" + "  ".repeat((depth += step));
    return json.replace(/"(?:\\.|[^"\\])*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
      if (token === "{" || token === "[") return token + line(1);
      if (token === "}" || token === "]") return line(depth > 0 ? -1 : 0) + token;
      return token === "," ? token + line(0) : token === ":" ? ": " : token.trim();
    });
  }

  async function show(response, output, started) {
    const summary = element("p", "outcome");
    summary.append(
      element("span", `status ${response.ok ? "good" : "bad"}`, `${response.status} ${response.statusText}`.trim()),
      element("span", "time", `${Math.round(performance.now() - started)} ms`),
    );
    const headers = element("details", "headers");
    const lines = [...response.headers].map((pair) => pair.join(": "));
    headers.append(element("summary", "", `Headers (${lines.length})`), element("pre", "", lines.join("\n")));
    const body = Object.assign(element("pre", "body"), { tabIndex: 0 });
    output.replaceChildren(summary, headers, body);

    // Chunk by chunk, so that a stream shows as it comes.
    const [reader, decoder] = [response.body?.getReader(), new TextDecoder()];
    for (let bytes = 0, chunk; (chunk = (await reader?.read())?.value); bytes += chunk.length) {
      body.append(decoder.decode(chunk.subarray(0, MAX_SHOWN_BYTES - bytes), { stream: true }));
      if (bytes + chunk.length > MAX_SHOWN_BYTES) {
        output.append(element("p", "hint", "Only the first MiB is shown."));
        return reader.cancel();
      }
    }
    if (/[/+]json\b/.test(response.headers.get("content-type"))) body.textContent = indented(body.textContent);
  }

  const running = new Map();
  page.addEventListener("submit", async (event) => {
    const form = event.target;
    event.preventDefault();
    if (running.has(form)) return running.get(form).abort();
    const [button, output, stop] = [form.querySelector("button"), form.querySelector("output"), new AbortController()];
    running.set(form, stop);
    button.textContent = "Stop";
    output.replaceChildren();
    try {
      const started = performance.now();
      await show(await fetch(requestFrom(form, stop.signal)), output, started);
    } catch (error) {
      if (!stop.signal.aborted) output.append(element("p", "failure", `The request failed: ${error.message}`));
    } finally {
      running.delete(form);
      button.textContent = "Send";
    }
  });
}
