#!/bin/sh
# The before_script of env-variables.*. tmuxp gives up unless it finds this and it succeeds.
