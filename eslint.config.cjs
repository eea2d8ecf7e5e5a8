const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: [".tools", "target", "pkg", "tmp", "vendor"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["src/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["test/**/*.js", "bench/**/*.js", "*.cjs"],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
];
