"""The one way to run a graph, a program or a delegate: apart from the user, and with a deadline."""
