CREATE VIEW [music].[evening] AS
SELECT *
FROM [music].[songs]
WHERE CAST([genre] AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2 IN (N'jazz', N'rock ''n'' roll') AND DATALENGTH([genre]) = DATALENGTH(ISNULL(NULLIF([genre], [genre]), RTRIM([genre])))
  AND (NOT (CAST([Record Label] AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2 IN (N'Acme', N'Motörhead') AND DATALENGTH([Record Label]) = DATALENGTH(ISNULL(NULLIF([Record Label], [Record Label]), RTRIM([Record Label])))) OR [Record Label] IS NULL)
  AND ([year] BETWEEN 1980 AND 1999 OR [remastered] = 1)
  AND [tempo] >= 92.5
  AND [energy] < CAST(0.7 AS REAL)
  AND [released] >= CAST('1984-04-25' AS DATE)
  AND [played] < CAST('2024-03-01 00:00:00+00:00' AS DATETIMEOFFSET)
  AND EXISTS(SELECT 1 FROM STRING_SPLIT(CAST([moods] AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2, N',') WHERE TRIM(value) IN (N'calm', N'late night'))
  AND NOT EXISTS(SELECT 1 FROM STRING_SPLIT(CAST([moods] AS NVARCHAR(MAX)) COLLATE Latin1_General_BIN2, N',') WHERE TRIM(value) = N'christmas') AND [moods] IS NOT NULL;
