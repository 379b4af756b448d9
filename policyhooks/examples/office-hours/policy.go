// This policy holds requests outside office hours, when nobody would notice a
// job going wrong, and gives each person a daily quota.
//
//	settings = { zone = "Europe/Berlin", opens = 8, closes = 18, daily_jobs = 20, daily_tokens = 10_000_000 }
package main

import (
	"cmp"
	"fmt"
	"time"
	_ "time/tzdata" // a policy has no files to read zones from

	"github.com/minion-appliance/minion/policyhooks/abi"
	"github.com/minion-appliance/minion/policyhooks/pdk"
)

type settings struct {
	Zone        string `json:"zone"`   // default UTC
	Opens       int    `json:"opens"`  // the hour; default 0. After closes, it is a night shift
	Closes      int    `json:"closes"` // default 24
	Weekends    bool   `json:"weekends"`
	DailyJobs   int    `json:"daily_jobs"`   // 0 for no quota
	DailyTokens int64  `json:"daily_tokens"` // 0 for no quota
}

func init() { pdk.OnRequest(admit) }

func admit(in abi.RequestInput, s settings) abi.Admission {
	zone, err := time.LoadLocation(s.Zone)
	if err != nil {
		panic(err)
	}
	used, now := in.Usage.Requester, in.Now.In(zone)
	tokensLeft := s.DailyTokens - used.TokensLastDay
	weekend := now.Weekday() == time.Saturday || now.Weekday() == time.Sunday
	closes := cmp.Or(s.Closes, 24)
	open := s.Opens <= now.Hour() && now.Hour() < closes
	if s.Opens > closes {
		open = s.Opens <= now.Hour() || now.Hour() < closes
	}
	short := s.DailyTokens > 0 && tokensLeft < in.Limits.JobTokens
	switch {
	case s.DailyJobs > 0 && used.JobsLastDay >= s.DailyJobs:
		return pdk.Block(fmt.Sprintf("you have reached the quota of %d in 24 hours", s.DailyJobs))
	case s.DailyTokens > 0 && tokensLeft <= 0:
		return pdk.Block(fmt.Sprintf("you have used your %d tokens for 24 hours", s.DailyTokens))
	case (weekend && !s.Weekends) || !open:
		reason := "it was asked for outside office hours, on " + now.Format("Monday at 15:04")
		if short { // a hold cannot narrow, so the operator must know
			reason += fmt.Sprintf("; approval gives it a whole budget, though the quota has %d tokens left", tokensLeft)
		}
		return pdk.Hold(reason)
	case short:
		return pdk.Narrow(abi.Narrow{JobTokens: tokensLeft})
	}
	return pdk.Allow()
}

func main() {}
