"""A ledger's file and its rules. Answers are bytes here: `dpfast.ledger` decodes them."""
