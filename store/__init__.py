"""All SQL, the migrations, the checkpointer and the embedded server."""
