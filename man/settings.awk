# Turns the commented settings file into its man page.
BEGIN {
    RS = ""; FS = "\n"
    print ".TH GPUSOLVE.CONF 5 \"\" gpusolve\n.SH NAME\ngpusolve.conf \\- the settings of gpusolved\n.SH DESCRIPTION"
    print "Each line is NAME = VALUE, or a comment that starts with #. Flags override the file."
    print "A setting is shown with its default, or with an example if it has none.\n.SH SETTINGS"
}
NR > 1 {
    gsub(/-/, "\\-")
    mark = ".TP"
    for (k = 1; k <= NF; k++) if ($k !~ /^##/) { print mark "\n.B " substr($k, 2); mark = ".TQ" }
    for (k = 1; k <= NF; k++) if ($k ~ /^##/) print substr($k, 4)
}
END { print ".SH SEE ALSO\n.BR gpusolved (8)" }
