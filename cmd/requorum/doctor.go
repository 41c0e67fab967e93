package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v2"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
)

type doctorDocument struct {
	recovery.DoctorReport
	Error string `json:"error,omitempty"`
}

func (p *program) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "find what will break a cluster, and whether a recovery would work today",
		Description: "It changes nothing, and gives each finding with its cure. " +
			"The exit code is 5 if a check fails, and 0 if there are only warnings.",
		Flags: surveyFlags(slices.Concat([]cli.Flag{
			stringFlag("backups", "also check the newest backup in this `STORE`: a directory, or s3://bucket/prefix"),
			stringFlag("max-age", "fail if that backup is older than this `TIME` (default 26h)"),
			stringFlag("textfile", "write the result to this `FILE` as Prometheus metrics, on failure too"),
		}, authorityFlags(), backupFlags())...),
		Action: p.onTarget(p.doctor),
	}
}

func (p *program) doctor(c *cli.Context, target recovery.Target) (err error) {
	options := recovery.DoctorOptions{Authority: authority(c), Backups: c.String("backups")}
	if options.MaxBackupAge, err = longDuration(c, "max-age"); err != nil {
		return err
	}
	if c.IsSet("max-age") && options.Backups == "" {
		return usage(c, "--max-age needs --backups")
	}
	if options.Backup, err = p.backupOptions(c); err != nil {
		return err
	}
	report, err := recovery.Doctor(c.Context, target, options)
	if report.OK = report.OK && err == nil; err == nil {
		showChecks(p.out, report)
	}
	if !report.OK {
		p.exit = exitNo
	}
	if file := c.String("textfile"); file != "" {
		if failure := writeDoctorMetrics(file, report); failure != nil {
			err = errors.Join(err, fmt.Errorf("write --textfile: %w", failure))
		}
	}
	writeJSON(p, doctorDocument{report, errorText(err)})
	return err
}

var checkTones = map[string]console.Tone{"passed": console.Good, "warning": console.Caution, "failed": console.Bad}

func showChecks(page *console.Page, report recovery.DoctorReport) {
	page.Heading(console.Plain, "Checks")
	for _, check := range report.Checks {
		text := strings.TrimSuffix(check.Name+": "+check.Detail, ": ")
		page.Item(checkTones[string(check.Result)], fmt.Sprintf("  %-8s", check.Result), text)
		for _, finding := range check.Findings {
			page.Item(checkTones[string(finding.Result)], "        - ",
				strings.TrimPrefix(finding.Member+": "+finding.Text, ": "))
		}
	}
	if report.OK {
		page.Heading(console.Good, "No check failed.")
	} else {
		page.Heading(console.Bad, "A check failed.")
	}
}

func writeDoctorMetrics(file string, report recovery.DoctorReport) error {
	registry := prometheus.NewRegistry()
	gauge := func(metric, help string, labels ...string) func(value int64, values ...string) {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "requorum_doctor_" + metric, Help: help}, labels)
		registry.MustRegister(vector)
		return func(value int64, values ...string) {
			for i := range values {
				values[i] = strings.ToValidUTF8(values[i], "?")
			}
			vector.WithLabelValues(values...).Set(float64(value))
		}
	}
	gauge("ok", "Whether every check was made, and none has failed.")(map[bool]int64{true: 1}[report.OK])
	gauge("checked_timestamp_seconds", "When the checks were made.")(time.Now().Unix())
	severity := gauge("check", "0 if the check has passed or was skipped, 1 for a warning, and 2 if it has failed.",
		"check")
	for _, check := range report.Checks {
		severity(map[string]int64{"warning": 1, "failed": 2}[string(check.Result)], check.Name)
	}
	size, quota := gauge("database_bytes", "The database's size.", "member"), gauge("quota_bytes", "Its quota.", "member")
	free := gauge("free_bytes", "The free space on the database's disk.", "member")
	ends := gauge("certificate_end_timestamp_seconds", "When a certificate ends.", "member", "path")
	for _, m := range report.Members {
		size(m.DatabaseBytes, m.Name)
		quota(m.QuotaBytes, m.Name)
		free(m.FreeBytes, m.Name)
		for _, certificate := range m.Certificates {
			ends(certificate.Ends.Unix(), m.Name, certificate.Path)
		}
	}
	return prometheus.WriteToTextfile(file, registry)
}
