package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zones of its own.
)

// zoneFlag is the value of --time-zone. Its location is nil unless the flag is given.
type zoneFlag struct{ location *time.Location }

func (z *zoneFlag) Set(name string) error {
	// Many systems list their own zone among the others, as "localtime".
	if name == "" || strings.EqualFold(name, "Local") || strings.EqualFold(name, "localtime") {
		return errors.New("all hosts of a job must count in the same zone, so name it, such as Europe/London or UTC")
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return fmt.Errorf("%w: give a name from the tz database, such as Europe/London or UTC", err)
	}
	z.location = location
	return nil
}

func (z *zoneFlag) String() string {
	if z.location == nil {
		return ""
	}
	return z.location.String()
}

func (*zoneFlag) Type() string { return "string" }
