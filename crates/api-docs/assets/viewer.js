// Starts the chosen viewer, with each of its calls to other hosts turned off.
"use strict";
{
  const { viewer, document: url, tryIt } = document.currentScript.dataset;
  const root = document.getElementById("viewer");
  const canSend = tryIt === "true";
  const start = {
    scalar: () =>
      Scalar.createApiReference(root, {
        url,
        withDefaultFonts: false,
        telemetry: false,
        agent: { disabled: true },
        showDeveloperTools: "never",
        hideClientButton: true,
        hideTestRequestButton: !canSend,
      }),
    redoc: () => Redoc.init(url, { sanitize: true }, root),
    swagger: () =>
      SwaggerUIBundle({ url, domNode: root, validatorUrl: null, ...(canSend ? {} : { supportedSubmitMethods: [] }) }),
  };
  if (window.Scalar || window.Redoc || window.SwaggerUIBundle) start[viewer]();
  else root.textContent = "The viewer did not load. Its URL may be out of reach, or its hash wrong.";
}
