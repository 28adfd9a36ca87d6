import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2023, sourceType: "script", globals: { ...globals.browser, L: "readonly" } },
    rules: { eqeqeq: "error", "no-var": "error", "no-implied-eval": "error", "prefer-const": ["error", { destructuring: "all" }] },
  },
];
