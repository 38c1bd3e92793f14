import js from "@eslint/js";

// tsc knows Node's globals, and finds the names that are undefined.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
