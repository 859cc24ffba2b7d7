#!/bin/sh
# Prints a graph with the second argument in place of SCHEDULE.
sed "s/#wf.SCHEDULE/#wf.$2/" "$1"
