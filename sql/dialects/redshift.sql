CREATE VIEW "music"."evening" AS
SELECT *
FROM "music"."songs"
WHERE "genre" IN ('jazz', 'rock \'n\' roll') AND LENGTH("genre") = LENGTH(RTRIM("genre"))
  AND (NOT ("Record Label" IN ('Acme', 'Motörhead') AND LENGTH("Record Label") = LENGTH(RTRIM("Record Label"))) OR "Record Label" IS NULL)
  AND ("year" BETWEEN 1980 AND 1999 OR "remastered" = TRUE)
  AND "tempo" >= 92.5 AND "tempo" <> CAST('NaN' AS FLOAT)
  AND "energy" < CAST(0.7 AS REAL)
  AND "released" >= DATE '1984-04-25'
  AND "played" < TIMESTAMPTZ '2024-03-01 00:00:00+00:00'
  AND REGEXP_INSTR((',' || "moods" || ','), ', *(calm|late night) *,') <> 0
  AND NOT REGEXP_INSTR((',' || "moods" || ','), ', *(christmas) *,') <> 0;
