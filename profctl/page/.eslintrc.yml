# The scripts are joined into one, so they share their top-level names. tsc checks those.
root: true
extends: eslint:recommended
env: {browser: true, es6: true}
parserOptions: {ecmaVersion: 2019}
rules:
  no-undef: off
  no-unused-vars: [error, {vars: local}]
  no-redeclare: [error, {builtinGlobals: false}]
  eqeqeq: error
  no-eval: error
  no-var: error
  prefer-const: error
  semi: error
  quotes: [error, single]
  max-len: [error, 120]
  no-restricted-properties:
    - error
    - {property: innerHTML, message: Names are data. Use element().}
    - {property: insertAdjacentHTML, message: Names are data. Use element().}
