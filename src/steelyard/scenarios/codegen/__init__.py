"""Code generation: a reply's code or patch is built and tested in the sandbox."""
