"""The accuracy gate. docs/accuracy.md gives the method and the reasons for it."""
