/* The Python process, and the messages to and from it. No function here waits for more than a few seconds. */
#ifndef PCQUERY_CHILD_H
#define PCQUERY_CHILD_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A message is one of these letters, the length of its text as four bytes, and the text. */
enum {
    FOLDER = 'F',    /* to the child: the folder that paths start from */
    CALL = 'C',      /* to the child: a request */
    ROWS = 'R',      /* to the child: some rows of a result, a line for each */
    DONE = 'D',      /* to the child: the statement has ended, with this error or with an empty text */
    STATEMENT = 'S', /* from the child: SQL to run */
    ANSWER = 'A',    /* from the child: the call's last state */
};

typedef struct {
    pid_t pid; /* 0 if there is no process */
    int socket;
} Child;

/* Start the process, unless it is running. */
bool child_start(Child *child);
void child_stop(Child *child);
bool child_send(Child *child, char kind, const char *text, size_t length);
/* Wait for a message, or for the end of the process. */
bool child_is_ready(Child *child, int milliseconds);
/* Return a message's text, which the caller frees, or NULL if the process has failed. */
char *child_receive(Child *child, char *kind);

#endif
