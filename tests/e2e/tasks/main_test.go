package tasks_test

import (
	"flag"
	"log"
	"testing"
)

// These tests mostly wait, so by default more of them run at once than a small machine has cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
