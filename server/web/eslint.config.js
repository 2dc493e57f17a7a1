import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "dangerouslySetInnerHTML"];
const requests = ["fetch", "XMLHttpRequest"].map((name) => ({ name, message: "Requests go through api.js." }));

export default [
  { ignores: ["static/vendor/"] },
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "prefer-const": "error", "no-var": "error", "max-lines": ["error", 300] } },
  {
    files: ["static/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-globals": ["error", ...requests],
      "no-restricted-syntax": [
        "error",
        ...markup.map((name) => ({ selector: `Identifier[name=${name}]`, message: "Names in traces must stay text." })),
      ],
    },
  },
  { files: ["static/api.js"], rules: { "no-restricted-globals": "off" } },
  { files: ["scripts/**", "tests/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
