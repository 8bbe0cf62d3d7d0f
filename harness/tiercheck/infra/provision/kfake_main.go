// Runs one node of kfake on 127.0.0.1 until it gets SIGTERM or SIGINT.
//
//	kfake -port PORT [-data-dir FOLDER] [BROKER_SETTING=VALUE ...]
package main

import (
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	port := flag.Int("port", 9092, "the port on 127.0.0.1")
	dataDir := flag.String("data-dir", "", "where it keeps its data; by default in memory")
	flag.Parse()

	settings := map[string]string{}
	for _, argument := range flag.Args() {
		name, value, found := strings.Cut(argument, "=")
		if !found {
			log.Fatalf("%q is not a broker setting of the form NAME=VALUE", argument)
		}
		settings[name] = value
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	cluster, err := kfake.NewCluster(
		kfake.Ports(*port),
		kfake.DataDir(*dataDir),
		kfake.BrokerConfigs(settings),
		kfake.WithLogger(kfake.BasicLogger(os.Stderr, kfake.LogLevelInfo)),
	)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("kfake listens on %s", cluster.ListenAddrs()[0])
	<-signals
	cluster.Close()
}
