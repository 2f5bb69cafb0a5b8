-- From a few songs that you like to a live view, without leaving SQL.
--   pcquery shell :memory: -f sql/first_concept.sql

-- A made-up catalogue.
CREATE TABLE tracks AS
SELECT
    id,
    'Track ' || id AS title,
    ['ambient', 'blues', 'folk', 'house', 'jazz', 'metal', 'pop', 'soul'][id % 8 + 1] AS genre,
    ['bright', 'dark', 'dreamy', 'tense', 'warm'][id * 7 % 5 + 1] AS mood,
    60 + id * 37 % 121 AS tempo,
    1960 + id * 13 % 67 AS year
FROM range(1, 6001) AS numbers(id);

-- Sixty of the slow jazz and soul tracks. pcquery is told only their ids.
CREATE TABLE favourites AS
SELECT id FROM tracks WHERE genre IN ('jazz', 'soul') AND tempo < 100 ORDER BY md5(title) LIMIT 60;

CALL pcquery.learn('tracks', positives := 'favourites', key := 'id', view := 'evening');

-- The rule, one clause a row, and what each clause removes.
FROM pcquery.show('evening');
FROM pcquery.explain('evening');

-- The view is plain SQL, so a new track joins it at once.
INSERT INTO tracks VALUES (9001, 'Late Arrival', 'jazz', 'warm', 72, 1999);
SELECT title, genre, tempo FROM evening WHERE id = 9001;
FROM pcquery.explain('evening', "row" := 9001);

-- The stored macro tests a whole row. Like the view, it needs no Python.
SELECT genre, count(*) FILTER (is_evening(tracks)) AS in_evening FROM tracks GROUP BY genre ORDER BY genre;

SELECT name, table_name, rule FROM pcquery_concepts;
SELECT pcquery.sql('evening', 'postgres');
