package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/ncruces/go-sqlite3"
	"github.com/spf13/cobra"

	"github.com/bucketplane/bucketplane/internal/rawsql"
	"github.com/bucketplane/bucketplane/internal/text"
	"github.com/bucketplane/bucketplane/sqlitedb"
)

// sqlValue is nil, an int64, a float64, a string or a []byte.
type sqlValue = any

type dbQueryResult struct {
	Columns []string     `json:"columns"`
	Rows    [][]sqlValue `json:"rows"`
}

func (a *app) dbQuery() *cobra.Command {
	return &cobra.Command{
		Use:   "query NAME SQL",
		Short: "Print the rows of a query",
		Long: `Print the rows of one statement, which sees every commit from before the command began.
It writes nothing, and works beside a service that has the database open.

The table is for people. In JSON, NULL is null, an integer has no point and a real has
one, and a blob is {"blob":"BASE64"}. Text that is not UTF-8 is {"text":"BASE64"}.`,
		Example: `  bucketplane db query shop "SELECT * FROM orders"
  bucketplane db query shop "SELECT name FROM sqlite_schema" --json`,
		Args: arguments(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			if err := checkSQL(args[1]); err != nil {
				return err
			}
			var result dbQueryResult
			err := a.readDatabase(ctx, args[0], func(db *sqlitedb.DB) (err error) {
				result, err = queryExactly(ctx, db.Stale(), args[1]) // the copy has only just been made
				return err
			})
			switch {
			case errors.Is(err, sqlite3.READONLY):
				return mistake(errors.New("db query only reads: use db exec"))
			case err != nil:
				return err
			case a.json:
				return a.print(result.forJSON())
			}
			return a.print(nil, result.table()...)
		}),
	}
}

func queryExactly(ctx context.Context, pool *sql.DB, query string) (result dbQueryResult, err error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return result, err
	}
	defer conn.Close()
	err = useRaw(conn, func(raw rawsql.Conn) error {
		raw.KeepValuesExact()
		return nil
	})
	if err != nil {
		return result, err
	}
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return result, err
	}
	defer rows.Close()
	if result.Columns, err = rows.Columns(); err != nil {
		return result, err
	}
	for rows.Next() {
		row := make([]sqlValue, len(result.Columns))
		targets := make([]any, len(result.Columns)) // any: as Scan demands
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return result, err
		}
		result.Rows = append(result.Rows, row)
	}
	return result, rows.Err()
}

// forJSON keeps apart the values that encoding/json would confuse, or refuse.
func (r dbQueryResult) forJSON() dbQueryResult {
	converted := dbQueryResult{Columns: array(r.Columns), Rows: [][]sqlValue{}}
	for _, row := range r.Rows {
		cells := make([]sqlValue, len(row))
		for i, value := range row {
			cells[i] = value
			switch value := value.(type) {
			case float64:
				cells[i] = json.Number(spellReal(value))
			case []byte:
				cells[i] = map[string]string{"blob": base64.StdEncoding.EncodeToString(value)}
			case string:
				if !utf8.ValidString(value) {
					cells[i] = map[string]string{"text": base64.StdEncoding.EncodeToString([]byte(value))}
				}
			}
		}
		converted.Rows = append(converted.Rows, cells)
	}
	return converted
}

// spellReal gives the shortest form that reads back the same, and never that of an integer.
func spellReal(value float64) string {
	if math.IsInf(value, 0) {
		return fmt.Sprintf("%.1fe+999", math.Copysign(9, value)) // as SQLite spells it
	}
	spelt := strconv.FormatFloat(value, 'g', -1, 64)
	if magnitude := math.Abs(value); magnitude >= 1e-4 && magnitude < 1e15 {
		spelt = strconv.FormatFloat(value, 'f', -1, 64)
	}
	if strings.Contains(spelt, ".") {
		return spelt
	}
	digits, exponent, hasExponent := strings.Cut(spelt, "e")
	if hasExponent {
		return digits + ".0e" + exponent
	}
	return digits + ".0"
}

// table returns a line of names, and one for each row. No value can break a line or a column.
func (r dbQueryResult) table() []string {
	if len(r.Columns) == 0 {
		return nil
	}
	var out bytes.Buffer
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	names := make([]sqlValue, len(r.Columns))
	for i, name := range r.Columns {
		names[i] = name
	}
	for _, row := range append([][]sqlValue{names}, r.Rows...) {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = cellOf(value)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a buffer cannot fail
	return strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
}

func cellOf(value sqlValue) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case float64:
		return spellReal(value)
	case []byte:
		return fmt.Sprintf("x'%x'", value)
	}
	return text.Printable(fmt.Sprint(value))
}
