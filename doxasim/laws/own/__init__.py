"""Laws that users write, for any protocol and with any state of their own."""
